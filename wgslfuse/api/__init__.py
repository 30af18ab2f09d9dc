"""The Python API."""

from wgslfuse.api.caches import cache_stats, clear_cache, reset_cache_stats
from wgslfuse.api.fused import Fused, fuse
from wgslfuse.api.model import Model
from wgslfuse.api.specs import load, run
from wgslfuse.api.tensors import from_buffer, to_device
from wgslfuse.api.warming import warm
from wgslfuse.frontend.tracing.recorder import TraceError
from wgslfuse.frontend.tracing.traced import Traced
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.runtime.cache_stats import CacheStats
from wgslfuse.runtime.tensor import Tensor

__all__ = [
    "CacheStats",
    "Fused",
    "Model",
    "Spec",
    "Tensor",
    "TraceError",
    "Traced",
    "cache_stats",
    "clear_cache",
    "from_buffer",
    "fuse",
    "load",
    "reset_cache_stats",
    "run",
    "to_device",
    "warm",
]
