"""Records the ops that a function applies while it is traced."""

import keyword
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from wgslfuse.frontend.host_arrays import as_numbers, check_shape, storage_for
from wgslfuse.frontend.yaml.scope import RESERVED_NAMES, identifier
from wgslfuse.graph.arguments import apply_op
from wgslfuse.graph.graph import Input
from wgslfuse.graph.nodes import Node, Op, constant
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.views import Subscript, subscript
from wgslfuse.plan.arrays import DeviceArray
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError

_CHOICES = {word for op in OPS.values() for param in op.params for word in param.choices}


class TraceError(InputError):
    """Something that a traced function cannot do, such as to branch on a tensor."""


@dataclass(frozen=True)
class Called:
    op: Op
    arguments: Mapping[str, object]


@dataclass(frozen=True)
class Indexed:
    key: Sequence[Subscript]


class Recorder:
    def __init__(self) -> None:
        self.inputs: list[Input] = []
        self.captured: list[Array | DeviceArray] = []
        """The data of the last inputs: arrays that the function read, and was not passed."""
        self.steps: dict[Node, Called | Indexed] = {}
        """How each value was written, which a Node's attrs do not always tell."""
        self._names = {*RESERVED_NAMES, *_CHOICES}
        self._seen: dict[int, tuple[object, Array | DeviceArray, Node]] = {}

    def name(self, wish: str) -> str:
        """A name like `wish` that is new, and valid in a spec."""
        stem = "".join(c if f"_{c}".isidentifier() else "_" for c in identifier(wish))
        stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) else f"_{stem}"
        name, numbers = stem, count(2)
        while name in self._names:
            name = f"{stem}_{next(numbers)}"
        self._names.add(name)
        return name

    def input(self, name: str, array: Array | DeviceArray, dtype: DType) -> Node:
        check_shape(f"'{name}'", array.shape)
        self.inputs.append(Input.of(self.name(name), array.shape, dtype))
        return self.inputs[-1].node

    def capture(self, value: Any) -> Node:
        """An array that is no argument. A host array is copied, as it is at this moment."""
        array = value if isinstance(value, DeviceArray) else as_numbers("an operand", value)
        if isinstance(array, np.ndarray) and not array.ndim:
            return constant_of(array.item())
        if id(value) in self._seen:
            _, kept, node = self._seen[id(value)]
            if kept is array or np.array_equal(np.asarray(kept), np.asarray(array)):
                return node
        kept = array.copy() if isinstance(array, np.ndarray) else array
        node = self.input("captured", kept, storage_for(kept))
        self.captured.append(kept)
        self._seen[id(value)] = value, kept, node  # Held, so that its id is not used again.
        return node

    def apply(self, op: Op, arguments: Mapping[str, object]) -> Node:
        node = apply_op(op, arguments)
        self.steps[node] = Called(op, arguments)
        return node

    def index(self, x: Node, key: Sequence[Subscript]) -> Node:
        node = subscript(x, key)
        self.steps[node] = Indexed(key)
        return node


def constant_of(value: float) -> Node:
    try:
        node = constant(value)
    except OverflowError:
        return constant(math.inf if value > 0 else -math.inf)
    if math.isnan(value):
        raise TraceError("NaN cannot be an operand", hint="WGSL promises nothing of it")
    return node


class _Thread(threading.local):
    recorder: Recorder | None = None


_thread = _Thread()


def current_recorder() -> Recorder | None:
    return _thread.recorder


@contextmanager
def recording() -> Iterator[Recorder]:
    outer, _thread.recorder = _thread.recorder, Recorder()
    try:
        yield _thread.recorder
    finally:
        _thread.recorder = outer
