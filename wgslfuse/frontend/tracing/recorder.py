"""Records the ops that a function applies while it is traced."""

import keyword
import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, cast

import numpy as np

from wgslfuse.frontend.host_arrays import as_numbers, check_shape, storage_for
from wgslfuse.frontend.yaml.scope import RESERVED_NAMES, identifier
from wgslfuse.graph.arguments import results_of
from wgslfuse.graph.graph import Input
from wgslfuse.graph.nodes import Node, Op, constant, in_order
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.integers import CAST
from wgslfuse.graph.ops.lookups import INDEX_SELECT, split_key
from wgslfuse.graph.ops.quantized import declare
from wgslfuse.graph.ops.slices import Subscript, subscript
from wgslfuse.graph.promotion import I32
from wgslfuse.plan.arrays import DeviceArray
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError
from wgslfuse.symbolic.shapes import Shape

_BYTE_DTYPES = {"B": DType.U8, "b": DType.I8, "?": DType.BOOL}
_CHOICES = {word for op in OPS.values() for param in op.params for word in param.choices}


class TraceError(InputError):
    """Something that a traced function cannot do, such as to branch on a tensor."""


@dataclass(frozen=True)
class Called:
    op: Op
    arguments: Mapping[str, object]
    part: int | None = None
    """Which of its results, if it has several."""


@dataclass(frozen=True)
class Indexed:
    key: Sequence[Subscript]


class Recorder:
    def __init__(self, arguments: int = 0, taken: Iterable[str] = ()) -> None:
        """`arguments` counts the function's arrays."""
        self.inputs: list[Input] = []
        self.sources: dict[Node, int] = {}
        """Each input's array: by its position among the arguments', then the captured ones."""
        self.captured: list[Array | DeviceArray] = []
        """The arrays that the function read, and was not passed."""
        self.steps: dict[Node, Called | Indexed] = {}
        """How each value was written, which a Node's attrs do not always tell."""
        self.twins: dict[Node, Node] = {}
        """Floats from arrays of integers, and the same values as integers, where needed."""
        self._arguments = arguments
        self._integer_dtypes: dict[Node, DType] = {}
        self._names = {*RESERVED_NAMES, *_CHOICES, *taken}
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

    def input(
        self, name: str, array: Array | DeviceArray, source: int, shape: Shape, dtype: DType
    ) -> Node:
        check_shape(f"'{name}'", array.shape)
        value = self._declare(self.name(name), source, shape, dtype)
        if isinstance(array, np.ndarray) and array.dtype.kind != "f":
            self._integer_dtypes[value] = _BYTE_DTYPES.get(array.dtype.char, DType.I32)
        return value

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
        source = self._arguments + len(self.captured)
        node = self.input("captured", kept, source, kept.shape, storage_for(kept))
        self.captured.append(kept)
        self._seen[id(value)] = value, kept, node  # Held, so that its id is not used again.
        return node

    def apply(self, op: Op, arguments: Mapping[str, object]) -> Node | tuple[Node, ...]:
        needs_integers = op.promotion.computes_in or op is CAST
        exact = arguments if needs_integers else arguments.keys() & {"index", "ids"}
        twins = {name: self._as_integers(arguments[name]) for name in exact}
        return self._record(op, {**arguments, **twins})

    def index(self, x: Node, key: Sequence[Subscript | Node]) -> Node:
        key = [self._as_integers(pick) if isinstance(pick, Node) else pick for pick in key]
        plain, index, axis = split_key(key, len(x.shape))
        view = subscript(x, plain)
        self.steps[view] = Indexed(plain)
        if index is None:
            return view
        is_whole = all(pick is ... or pick == slice(None) for pick in plain)
        arguments = {"x": x if is_whole else view, "axis": axis, "index": index}
        return cast(Node, self._record(INDEX_SELECT, arguments))

    def _record(self, op: Op, arguments: Mapping[str, object]) -> Node | tuple[Node, ...]:
        results = results_of(op, arguments)
        if isinstance(results, Node):
            self.steps[results] = Called(op, arguments)
        else:
            self.steps |= {node: Called(op, arguments, i) for i, node in enumerate(results)}
        return results

    def _declare(self, name: str, source: int, shape: Shape, dtype: DType) -> Node:
        inputs, value = declare(name, shape, dtype)
        self.inputs += inputs
        self.sources |= {item.node: source for item in inputs}
        return value

    def _as_integers(self, value: Any) -> Any:
        """An array of integers is floats in arithmetic. So what led from it to here is done again.

        `value` itself, unless that gives an integer.
        """
        if not isinstance(value, Node) or value.element is I32:
            return value
        for node in in_order([value], self.twins):
            if node not in self.twins and (twin := self._twin_of(node)) and twin.element is I32:
                self.twins[node] = twin
        return self.twins.get(value, value)

    def _twin_of(self, node: Node) -> Node | None:
        def twin(value: object) -> object:
            if isinstance(value, list):
                return list(map(twin, value))
            return self.twins.get(value, value) if isinstance(value, Node) else value

        if dtype := self._integer_dtypes.get(node):
            name = next(item.name for item in self.inputs if item.node is node)
            return self._declare(self.name(name), self.sources[node], node.shape, dtype)
        if self.twins.keys().isdisjoint(node.operands):
            return None
        step = self.steps[node]
        if isinstance(step, Indexed):
            return self.index(self.twins[node.operands[0]], step.key)
        results = self._record(step.op, {name: twin(v) for name, v in step.arguments.items()})
        return results if isinstance(results, Node) else results[step.part or 0]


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
def recording(recorder: Recorder) -> Iterator[None]:
    outer, _thread.recorder = _thread.recorder, recorder
    try:
        yield
    finally:
        _thread.recorder = outer
