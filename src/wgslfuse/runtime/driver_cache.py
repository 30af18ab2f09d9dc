"""The driver's disk cache of compiled shaders.

wgpu-py cannot save a pipeline, so this cache is all that lasts from one process to the next.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.core.errors import InputError

# The folders' names are ours alone: `clear` removes them whole, wherever `--cache-dir` points.
_FOLDERS = {
    "Mesa": ("MESA_SHADER_CACHE_DIR", "wgslfuse-mesa"),
    "NVIDIA": ("__GL_SHADER_DISK_CACHE_PATH", "wgslfuse-nvidia"),
}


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
        if not cache.placed_by_user:
            with suppress(OSError):  # A cache that cannot be written only costs time.
                cache.folder.mkdir(parents=True, exist_ok=True)
                os.environ[cache.variable] = str(cache.folder)


def clear(cache_dir: Path) -> tuple[int, int]:
    """Removes the caches that wgslfuse placed, and gives their files and bytes."""
    files = size = 0
    for cache in driver_caches(cache_dir):
        if cache.placed_by_user or not cache.folder.exists():
            continue
        more_files, more_size = cache.usage()
        try:
            shutil.rmtree(cache.folder)
        except OSError as error:
            raise InputError(f"cannot remove {cache.folder}: {error.strerror or error}") from None
        files, size = files + more_files, size + more_size
    return files, size
