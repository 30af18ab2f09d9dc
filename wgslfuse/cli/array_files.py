"""NumPy's file formats, for `run` and `check`. Pickles are never read."""

import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from wgslfuse.plan.quantization import scales_name
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError, abridged
from wgslfuse.support.files import replacing, user_path
from wgslfuse.symbolic.index import MAX_ELEMENTS

_NPY_SIGNATURE = b"\x93NUM"
_NPZ_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_MAX_HEADER_BYTES = 10_000

# NumPy reads a header as a Python literal, and a zip file may be encrypted or oddly compressed.
_BAD_HEADER = (ValueError, TypeError, SyntaxError, TokenError, OverflowError, IndexError)
_BAD_ARCHIVE = (EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def read_inputs(arguments: Sequence[str]) -> dict[str, Array]:
    """The arrays that `NAME=FILE` and `FILE.npz` arguments name."""
    arrays: dict[str, Array] = {}
    for argument in arguments:
        for name, array in _read_argument(argument).items():
            if name in arrays:
                raise InputError(f"the input '{name}' is given twice")
            arrays[name] = array
    return arrays


def write_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    # Not np.savez, which takes names as keywords and so cannot store one called `file`.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def input_files(arguments: Sequence[str]) -> list[Path]:
    return [user_path(file) for _, file in map(_name_and_file, arguments)]


def _name_and_file(argument: str) -> tuple[str, str]:
    name, equals, file = argument.partition("=")
    is_a_name = name.removesuffix(scales_name("")).isidentifier()
    return (name, file) if equals and is_a_name else ("", argument)


def _read_argument(argument: str) -> dict[str, Array]:
    name, file = _name_and_file(argument)
    path = user_path(file)
    with _reading(path), path.open("rb") as stream:
        signature = stream.peek(4)[:4]
        if signature in _NPZ_SIGNATURES:
            return _read_archive(stream, name)
        if signature != _NPY_SIGNATURE:
            raise InputError(f"{path} is not a .npy or .npz file")
        if not name:
            raise InputError(f"{file}: say which input this is", hint=f"--input NAME={file}")
        return {name: _read_array(stream, path.stat().st_size)}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (*_BAD_HEADER, *_BAD_ARCHIVE, MemoryError) as error:
        raise InputError(f"cannot read {path}: {abridged(str(error) or 'it is damaged')}") from None


def _read_archive(stream: IO[bytes], wanted: str) -> dict[str, Array]:
    """All of its arrays; or with a name, the one that has it or else the only one."""
    with zipfile.ZipFile(stream) as archive:
        members = {
            member.filename.removesuffix(".npy"): member
            for member in archive.infolist()
            # macOS adds a folder of its own to the archives that it makes.
            if not member.is_dir() and not member.filename.startswith("__MACOSX/")
        }
        if wanted:
            if wanted not in members and len(members) != 1:
                hint = abridged(f"it holds: {', '.join(members) or 'nothing'}")
                raise InputError(f"{archive.filename} has no array '{wanted}'", hint=hint)
            members = {wanted: members.get(wanted, next(iter(members.values())))}
        arrays = {}
        for name, member in members.items():
            with archive.open(member) as content:
                if content.read(4) != _NPY_SIGNATURE:
                    raise ValueError(f"'{member.filename}' in it is not a .npy file")
                arrays[name] = _read_array(content, member.file_size)
        return arrays


def _read_array(stream: IO[bytes], size: int) -> Array:
    """Checks the header first, since NumPy sets aside whatever memory it asks for."""
    stream.seek(0)
    head = io.BytesIO(stream.read(_MAX_HEADER_BYTES))
    if np.lib.format.read_magic(head) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(head)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(head)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, and pickles are never read")
    if dtype.kind not in "fiub":
        raise ValueError(f"it must hold real numbers, and its dtype is {dtype}")
    if min(shape, default=0) < 0:
        raise ValueError("its header gives a negative extent")
    if (count := math.prod(shape)) > MAX_ELEMENTS:
        raise ValueError(f"an array may have at most {MAX_ELEMENTS:,} elements")
    if (promised := count * dtype.itemsize) > (held := size - head.tell()):
        raise ValueError(f"it is cut short: it has {held:,} of {promised:,} bytes")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)
