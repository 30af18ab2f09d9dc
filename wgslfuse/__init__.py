"""Fuse tensor op chains into WGSL compute kernels."""

from importlib import import_module
from typing import TYPE_CHECKING

from wgslfuse.support.errors import InputError, SpecError, WgslfuseError

if TYPE_CHECKING:
    from wgslfuse import ops
    from wgslfuse.api import (
        CacheStats,
        Fused,
        Spec,
        Tensor,
        Traced,
        TraceError,
        cache_stats,
        clear_cache,
        from_buffer,
        fuse,
        load,
        reset_cache_stats,
        run,
        to_device,
        warm,
    )

__all__ = [
    "CacheStats",
    "Fused",
    "InputError",
    "Spec",
    "SpecError",
    "Tensor",
    "TraceError",
    "Traced",
    "WgslfuseError",
    "cache_stats",
    "clear_cache",
    "from_buffer",
    "fuse",
    "load",
    "ops",
    "reset_cache_stats",
    "run",
    "to_device",
    "warm",
]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    # The API brings in NumPy, which `wgslfuse --help` should not wait for.
    if name == "ops":
        return import_module("wgslfuse.ops")
    if name in __all__:
        globals()[name] = getattr(import_module("wgslfuse.api"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
