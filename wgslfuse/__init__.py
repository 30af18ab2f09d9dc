"""Fuse tensor op chains into WGSL compute kernels."""

from wgslfuse.support.version import __version__ as __version__

# Names are imported on first use, so that the command starts quickly: even `typing` takes a while.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from wgslfuse import ops
    from wgslfuse.api import (
        CacheStats,
        Fused,
        Model,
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
    from wgslfuse.support.errors import InputError, SpecError, SpecWarning, WgslfuseError

__all__ = [
    "CacheStats",
    "Fused",
    "InputError",
    "Model",
    "Spec",
    "SpecError",
    "SpecWarning",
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


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "ops":
        return import_module("wgslfuse.ops")
    if name in __all__:
        errors = import_module("wgslfuse.support.errors")
        home = errors if hasattr(errors, name) else import_module("wgslfuse.api")
        globals()[name] = getattr(home, name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
