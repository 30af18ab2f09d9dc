"""Where a model's weights come from: safetensors files, or a mapping. Pickles are never read."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open

from wgslfuse.frontend.host_arrays import as_numbers
from wgslfuse.graph.graph import Input
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError, abridged, printable
from wgslfuse.support.files import user_path
from wgslfuse.symbolic.shapes import StaticShape, nominal_shape, show_shape

WeightsChoice: TypeAlias = str | PathLike[str] | Mapping[str, ArrayLike]

Read = Callable[[Input], Array]
"""Gives the values of a declared weight, in any dtype."""

SUFFIX = ".safetensors"
_INDEX = f"{SUFFIX}.index.json"

_PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
_NEVER_PICKLES = "pickles are never read: save it with safetensors.torch.save_file"
_REAL_DTYPES = ("F64", "F32", "F16", "BF16", "BOOL")
_BFLOAT16 = "bfloat16"
_NEAREST_NAMES = 3
_FAULTS_SHOWN = 5


class Checkpoint(ABC):
    """It reads a tensor at a time, and keeps none."""

    def reader(self, weights: Sequence[Input]) -> Read:
        """Refuses, before any is read, if it lacks one of these or has it in another form."""
        keys = self._keys([item for item in weights if item.source])
        faults = [(key, fault) for item, key in keys.items() if (fault := self._fault(item, key))]
        if len(faults) > 1:
            shown = [self._explained(*fault) for fault in faults[:_FAULTS_SHOWN]]
            if more := len(faults) - len(shown):
                shown.append(f"and {more:,} more")
            heading = f"{self} does not fit {len(faults):,} of the spec's weights"
            raise InputError("\n  ".join([heading, *shown]))
        if faults:
            raise InputError(f"{self}: {self._explained(*faults[0])}")

        def read(weight: Input) -> Array:
            array = self._array(keys[weight])
            return array.astype(np.float32) if array.dtype.name == _BFLOAT16 else array

        return read

    @abstractmethod
    def _names(self) -> Collection[str]: ...

    @abstractmethod
    def _shape(self, name: str) -> StaticShape: ...

    @abstractmethod
    def _array(self, name: str) -> Array: ...

    def _keys(self, weights: Sequence[Input]) -> dict[Input, str]:
        return {weight: str(weight.source) for weight in weights}

    def _fault(self, weight: Input, key: str) -> str | None:
        wanted = nominal_shape(weight.node.shape)
        needs = f"the weight '{weight.name}' needs '{printable(key)}' of {show_shape(wanted)}"
        if key not in self._names():
            return f"{needs}, which is missing"
        if (found := self._shape(key)) != wanted:
            return f"{needs}, and that is {show_shape(found)}"
        return None

    def _explained(self, key: str, fault: str) -> str:
        others = [name for name in self._names() if name != key]
        nearest = difflib.get_close_matches(key, others, _NEAREST_NAMES, cutoff=0)
        listed = ", ".join(
            f"'{abridged(name)}' {show_shape(self._shape(name))}" for name in nearest
        )
        return f"{fault}; the nearest names are {listed}" if nearest else fault


class Files(Checkpoint):
    def __init__(self, path: Path) -> None:
        if not (files := checkpoint_files(path)):
            raise _no_files(path)
        self._path = path
        self._tensors: dict[str, tuple[Path, StaticShape, str]] = {}
        for file in files:
            with _opened(file) as tensors:
                for name in tensors.keys():  # noqa: SIM118 It is no mapping.
                    if name in self._tensors:
                        raise InputError(
                            f"'{abridged(name)}' is in both {self._tensors[name][0]} and {file}",
                            hint="name one file, or a folder that holds one checkpoint's shards",
                        )
                    header = tensors.get_slice(name)
                    self._tensors[name] = file, tuple(header.get_shape()), header.get_dtype()

    def __str__(self) -> str:
        return str(self._path)

    def _names(self) -> Collection[str]:
        return self._tensors

    def _shape(self, name: str) -> StaticShape:
        return self._tensors[name][1]

    def _fault(self, weight: Input, key: str) -> str | None:
        if fault := super()._fault(weight, key):
            return fault
        file, _, dtype = self._tensors[key]
        # Integers for floats would be the codes of a quantised checkpoint, without their scales.
        takes_integers = weight.dtype.is_integer and not weight.quantized
        if dtype not in _REAL_DTYPES and not (dtype[0] in "IU" and takes_integers):
            raise InputError(
                f"{file}: '{abridged(key)}' is {dtype}, "
                f"which is not read as {weight.quantized or weight.dtype}",
                hint="save it in f32, f16 or bf16; or for integers, pin the weight's `dtype`",
            )
        return None

    def _array(self, name: str) -> Array:
        file, _, dtype = self._tensors[name]
        if dtype == "BF16":
            numpy_bfloat16()
        with _opened(file) as tensors:  # Anew each time: what stays mapped counts as memory.
            return np.asarray(tensors.get_tensor(name))


class Arrays(Checkpoint):
    """By their names in a checkpoint, or else by those in the spec."""

    def __init__(self, arrays: Mapping[str, ArrayLike]) -> None:
        self._arrays = arrays

    def __str__(self) -> str:
        return "the mapping of weights"

    def _keys(self, weights: Sequence[Input]) -> dict[Input, str]:
        """One naming for all, since one weight's own name may be another's in a checkpoint."""
        namings = super()._keys(weights), {weight: weight.name for weight in weights}
        return max(namings, key=lambda keys: sum(key in self._arrays for key in keys.values()))

    def _names(self) -> Collection[str]:
        return [name for name in self._arrays if isinstance(name, str)]

    def _shape(self, name: str) -> StaticShape:
        shape = getattr(self._arrays[name], "shape", None)
        return self._array(name).shape if shape is None else tuple(shape)

    def _array(self, name: str) -> Array:
        values = self._arrays[name]
        if isinstance(values, np.ndarray) and values.dtype.name == _BFLOAT16:
            return values
        return as_numbers(f"weight '{abridged(name)}'", values)


def numpy_bfloat16() -> np.dtype[Any]:
    """NumPy, and so safetensors, knows it only from here on. It is slow to import."""
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def open_checkpoint(choice: WeightsChoice) -> Checkpoint:
    if isinstance(choice, Mapping):
        return Arrays(choice)
    if isinstance(choice, str | PathLike):
        return Files(user_path(Path(choice)))
    raise InputError(f"`weights` is a path or a mapping, not {type(choice).__name__}")


def checkpoint_files(path: Path) -> list[Path]:
    """A folder's index, if it has just one, says which of its files are the shards."""
    if not path.is_dir():
        if not path.exists():
            return []
        return _shards(path) if path.name.endswith(_INDEX) else [path]
    found = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    if len(indices := [file for file in found if file.name.endswith(_INDEX)]) == 1:
        return _shards(*indices)
    return [file for file in found if file.suffix.lower() == SUFFIX]


class _Index(msgspec.Struct):
    weight_map: dict[str, str]


def _shards(index: Path) -> list[Path]:
    try:
        names = msgspec.json.decode(index.read_bytes(), type=_Index).weight_map.values()
    except (OSError, msgspec.MsgspecError) as error:
        raise InputError(f"cannot read the index {index}: {error}") from None
    shards = sorted({index.parent / Path(name).name for name in names})
    if missing := [shard.name for shard in shards if not shard.exists()]:
        raise InputError(f"{index} names the shard {printable(missing[0])}, which is not beside it")
    return shards


def _no_files(path: Path) -> InputError:
    if not path.is_dir():
        return InputError(f"{path}: no such file or folder")
    hint = _NEVER_PICKLES if any(file.suffix in _PICKLES for file in path.iterdir()) else None
    return InputError(f"{path}: this folder holds no {SUFFIX} file", hint=hint)


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with safe_open(file, framework="numpy") as tensors:
            yield tensors
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror or error}") from None
    except SafetensorError as error:
        hints = {
            SUFFIX: "it may be cut short, or be a Git LFS pointer: download it again",
            **dict.fromkeys(_PICKLES, _NEVER_PICKLES),
        }
        raise InputError(
            f"{file} is not a whole {SUFFIX} file: {error}",
            hint=hints.get(file.suffix.lower(), "no other format is read"),
        ) from None
