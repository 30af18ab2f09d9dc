"""Users' paths, and writing a file so that a reader never sees half of it."""

import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from wgslfuse.support.errors import InputError


def user_path(text: str | Path) -> Path:
    """With `~` expanded. Unlike `Path.expanduser`, it leaves an unknown user's `~name` as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def real_path(path: Path) -> Path:
    """With its links followed. Unlike `Path.resolve`, it takes a loop of them too."""
    return Path(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """A pipe or a device, which can be written but must not be replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's errors into one that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes other writers of `path` wait, in any process. A thread may nest it.

    The lock is a file beside `path`, which its holder removes. The system frees a killed
    process's lock, and the next holder clears away what that process left.
    """
    from filelock import FileLock  # Slow to import, and many commands write nothing.

    with ExitStack() as stack:
        # Where no lock can be made, as in a read-only folder, a write fails with its own error.
        with suppress(OSError):
            if not is_stream(path):
                lock = stack.enter_context(FileLock(_beside(path, "lock"), is_singleton=True))
                if lock.lock_counter == 1:
                    stack.callback(_discard, _beside(path, "lock"))
                    _discard(_beside(path, "tmp"))
        yield


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is written whole."""
    with writing(path):
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if is_stream(path):
            with path.open("wb") as file:
                yield file
            return
        final = real_path(path)
        final.parent.mkdir(parents=True, exist_ok=True)
        draft = _beside(final, "tmp")
        with locked(final):
            try:
                with draft.open("xb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(final)
            finally:
                _discard(draft)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def _beside(path: Path, suffix: str) -> Path:
    """The same name in every process, and short however long `path`'s is."""
    folder, name = os.path.split(os.path.realpath(path))
    return Path(folder, f".wgslfuse-{zlib.crc32(os.fsencode(name)):08x}.{suffix}")


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
