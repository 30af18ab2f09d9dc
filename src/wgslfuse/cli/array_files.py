"""NumPy's file formats, for `run`. Pickles are never read."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from wgslfuse.core.arrays import Array
from wgslfuse.core.errors import InputError
from wgslfuse.core.files import replacing, user_path

_SIGNATURES = (b"\x93NUM", b"PK\x03\x04", b"PK\x05\x06")
_DAMAGE = (ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error)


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


def _read_argument(argument: str) -> dict[str, Array]:
    name, equals, file = argument.partition("=")
    if not (equals and name.isidentifier()):
        name, file = "", argument
    content = _load(user_path(file))
    if not isinstance(content, dict):
        if not name:
            raise InputError(f"{file}: say which input this is", hint=f"--input NAME={file}")
        return {name: content}
    if not name:
        return content
    if name in content or len(content) == 1:
        return {name: content.get(name, next(iter(content.values())))}
    raise InputError(f"{file} has no array '{name}'", hint=f"it holds: {', '.join(content)}")


def _load(path: Path) -> Array | dict[str, Array]:
    try:
        with path.open("rb") as file:
            if not file.peek(4).startswith(_SIGNATURES):
                raise InputError(f"{path} is not a .npy or .npz file")
            content = np.load(file, allow_pickle=False)
            return content if isinstance(content, np.ndarray) else dict(content)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise InputError(f"cannot read {path}: {error}") from None
