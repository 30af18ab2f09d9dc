"""The driver's disk cache of compiled shaders.

wgpu-py cannot save a pipeline, so this cache is all that lasts from one process to the next.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.support.errors import InputError

# The folders' names are ours alone: `clear` removes them whole, wherever `--cache-dir` points.
_FOLDERS = {
    "Mesa": ("MESA_SHADER_CACHE_DIR", "wgslfuse-mesa"),
    "NVIDIA": ("__GL_SHADER_DISK_CACHE_PATH", "wgslfuse-nvidia"),
}
_OFF_SWITCHES = {
    "Mesa": ("MESA_SHADER_CACHE_DISABLE", "true"),
    "NVIDIA": ("__GL_SHADER_DISK_CACHE", "0"),
}
_MIN_FREE_BYTES = 8 << 20
"""Mesa maps a sparse index file, and so dies of a bus error if the disk is full."""


@dataclass(frozen=True)
class DriverCache:
    driver: str
    variable: str
    folder: Path
    placed_by_user: bool

    def usage(self) -> tuple[int, int]:
        """Files and bytes."""
        sizes = []
        for path in self.folder.rglob("*"):
            with suppress(OSError):  # A running driver renames its files.
                sizes += [path.stat().st_size] if path.is_file() else []
        return len(sizes), sum(sizes)


def driver_caches(cache_dir: Path) -> list[DriverCache]:
    caches = []
    for driver, (variable, name) in _FOLDERS.items():
        folder = Path(os.environ.get(variable) or cache_dir / name)
        caches.append(DriverCache(driver, variable, folder, folder != cache_dir / name))
    return caches


def place(cache_dir: Path) -> None:
    """Points the drivers at `cache_dir`. They look only once, when adapters are first listed."""
    for cache in driver_caches(cache_dir):
        if cache.placed_by_user:
            continue
        if _has_room(cache.folder):
            os.environ[cache.variable] = str(cache.folder)
        else:  # With no cache, compiling only takes longer.
            os.environ.setdefault(*_OFF_SWITCHES[cache.driver])


def _has_room(folder: Path) -> bool:
    """Makes it, if it can."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return shutil.disk_usage(folder).free >= _MIN_FREE_BYTES
    except OSError:
        return False


def clear(cache_dir: Path) -> tuple[int, int]:
    """Removes the caches that wgslfuse placed, and gives their files and bytes."""
    files = size = 0
    for cache in driver_caches(cache_dir):
        # A file or a link in the folder's place is someone else's.
        if cache.placed_by_user or cache.folder.is_symlink() or not cache.folder.is_dir():
            continue
        more_files, more_size = cache.usage()
        try:
            shutil.rmtree(cache.folder)
        except OSError as error:
            raise InputError(f"cannot remove {cache.folder}: {error.strerror or error}") from None
        files, size = files + more_files, size + more_size
    return files, size
