"""The safetensors file that holds a model's weights as its kernels read them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from wgslfuse.frontend.checkpoints import SUFFIX, numpy_bfloat16
from wgslfuse.plan.arrays import CODECS
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Buffer
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError
from wgslfuse.support.files import replacing
from wgslfuse.support.progress import tracked

LAYOUT_KEY = "wgslfuse_layout"
_METADATA = "__metadata__"


def weights_name(dtype: DType) -> str:
    """It lies beside the folders of the spec's sizes."""
    return f"weights-{dtype}{SUFFIX}"


def write_weights(
    path: Path, layout: str, buffers: Sequence[Buffer], arrays: Mapping[str, Array]
) -> None:
    if any(buffer.name == _METADATA for buffer in buffers):
        raise InputError(f"safetensors keeps the name '{_METADATA}'", hint="rename that weight")
    tensors = {b.name: _as_saved(b, arrays[b.name]) for b in tracked(buffers, "converting tensor")}
    save_tensors(path, tensors, {LAYOUT_KEY: layout})


def save_tensors(
    path: Path, tensors: Mapping[str, Array], metadata: dict[str, str] | None = None
) -> None:
    # The library writes an array's memory as it lies, whatever its strides.
    in_order = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    with replacing(path) as file:
        mode = (draft := Path(file.name)).stat().st_mode
        try:
            save_file(in_order, draft, metadata)
        except SafetensorError as error:
            raise InputError(f"cannot write {path}: {error}") from None
        draft.chmod(mode)  # The library's own file is private, and a web server must read this.


def holds_weights(
    path: Path, layout: str, buffers: Sequence[Buffer], arrays: Mapping[str, Array]
) -> bool:
    try:
        with safe_open(path, framework="numpy") as saved:
            # Ours comes first, since that makes bf16 known.
            return saved.metadata() == {LAYOUT_KEY: layout} and all(
                _as_saved(b, arrays[b.name]).tobytes() == saved.get_tensor(b.name).tobytes()
                for b in tracked(buffers, "comparing tensor")
            )
    except (OSError, SafetensorError):
        return False


def _as_saved(buffer: Buffer, array: Array) -> Array:
    """The format has no 4-bit integers, so those are its bytes, along one axis."""
    data = CODECS[buffer.dtype].encode(array)
    if buffer.dtype is DType.U4:
        return data
    dtype = numpy_bfloat16() if buffer.dtype is DType.BF16 else buffer.dtype.numpy
    return data.view(dtype).reshape(buffer.shape)
