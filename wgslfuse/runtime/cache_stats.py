"""The pipeline cache's figures. Saved results hold them, and are read without wgpu."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CacheStats:
    """A device's pipeline cache. A request is one kernel, so a call may make several."""

    requests: int = 0
    hits: int = 0
    misses: int = 0
    evictions: int = 0
    hit_rate: float = 0.0
    compile_ms: float = 0.0
    mean_compile_ms: float = 0.0
    pipelines: int = 0
    source_bytes: int = 0
