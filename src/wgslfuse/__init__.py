"""Fuse tensor op chains into WGSL compute kernels."""

from typing import TYPE_CHECKING

from wgslfuse.core.errors import InputError, SpecError, WgslfuseError

if TYPE_CHECKING:
    from wgslfuse.api import Spec, load, run

__all__ = ["InputError", "Spec", "SpecError", "WgslfuseError", "load", "run"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    # The API brings in NumPy, which `wgslfuse --help` should not wait for.
    if name in __all__:
        from wgslfuse import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
