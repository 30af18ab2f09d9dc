"""The stand-in for a tensor while a function is traced, and how ops are applied to it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from wgslfuse.frontend.host_arrays import parse_dtype
from wgslfuse.frontend.tracing.extents import DynamicExtent, shown
from wgslfuse.frontend.tracing.recorder import Recorder, TraceError, constant_of, current_recorder
from wgslfuse.frontend.tracing.trees import is_array
from wgslfuse.graph.foreign import other_op_hint
from wgslfuse.graph.nodes import Node, Op, number
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.searching import TOPK
from wgslfuse.graph.ops.slices import Subscript
from wgslfuse.graph.params import Kind
from wgslfuse.plan.arrays import DeviceArray
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.dynamic import Dynamic, Extent
from wgslfuse.symbolic.shapes import show_shape

Number: TypeAlias = "float | np.floating[Any] | np.integer[Any] | np.bool | DynamicExtent"
Operand: TypeAlias = "Traced | DeviceArray | Array | Number"
Pick: TypeAlias = "Subscript | Traced | DeviceArray | Array"

_NUMBERS = int | float | np.floating | np.integer | np.bool | DynamicExtent
_UFUNCS: dict[object, str] = {
    **{op.reference: name for name, op in reversed(OPS.items())},
    np.floor_divide: "floor_divide",
    np.remainder: "remainder",
    np.invert: "bitwise_not",
    np.left_shift: "bitwise_left_shift",
    np.right_shift: "bitwise_right_shift",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
    np.equal: "eq",
    np.not_equal: "ne",
}
_NO_DATA = "a traced value has no data until its kernel runs"


def _binary(name: str, reflected: bool = False) -> Callable[[Traced, Operand], Traced]:
    def method(self: Traced, other: Operand) -> Traced:
        if not (isinstance(other, _NUMBERS) or is_array(other)):
            return NotImplemented  # type: ignore[no-any-return]
        return _call(name, other, self) if reflected else _call(name, self, other)

    return method


def _refused(message: str, hint: str) -> Callable[..., NoReturn]:
    def method(*_: object, **__: object) -> NoReturn:
        raise TraceError(message, hint=hint)

    return method


class Traced:
    """A tensor inside a function under `wgslfuse.fuse`. It has a shape, and no data.

    It takes Python's operators, indexing, and `wgslfuse.ops`. Comparisons give 1 or 0.
    """

    __slots__ = ("_node", "_recorder")

    def __init__(self, recorder: Recorder, node: Node) -> None:
        self._recorder = recorder
        self._node = node

    @property
    def shape(self) -> tuple[Any, ...]:
        """Whole numbers. A dynamic axis has a formula instead, which takes arithmetic."""
        return tuple(shown(extent, _as_tensor) for extent in self._node.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return shown(self._node.size, _as_tensor)

    @property
    def T(self) -> Traced:  # noqa: N802
        """With its axes reversed, as in NumPy."""
        return _call("permute", self, tuple(reversed(range(self.ndim)))) if self.ndim > 1 else self

    @property
    def mT(self) -> Traced:  # noqa: N802
        """With its last two axes swapped."""
        return _call("transpose", self)

    def __len__(self) -> int:
        if not self.shape:
            raise TraceError("a traced scalar has no length")
        if isinstance(length := self._node.shape[0], Dynamic):
            raise TraceError(f"len() must be fixed, and {length} is dynamic", hint="use x.shape[0]")
        return length

    def __repr__(self) -> str:
        return f"<Traced {self._node.op_name} {show_shape(self._node.shape)}>"

    def __getitem__(self, key: Pick | tuple[Pick, ...]) -> Traced:
        picks = [_pick(pick) for pick in (key if isinstance(key, tuple) else [key])]
        return Traced(self._recorder, self._recorder.index(self._checked(), picks))

    def __neg__(self) -> Traced:
        return _call("neg", self)

    def __pos__(self) -> Traced:
        return self

    def __invert__(self) -> Traced:
        return _call("bitwise_not", self)

    def __abs__(self) -> Traced:
        return _call("abs", self)

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", reflected=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _binary("floor_divide", reflected=True)
    __mod__, __rmod__ = _binary("remainder"), _binary("remainder", reflected=True)
    __and__ = __rand__ = _binary("bitwise_and")
    __or__ = __ror__ = _binary("bitwise_or")
    __xor__ = __rxor__ = _binary("bitwise_xor")
    __lshift__ = _binary("bitwise_left_shift")
    __rlshift__ = _binary("bitwise_left_shift", reflected=True)
    __rshift__ = _binary("bitwise_right_shift")
    __rrshift__ = _binary("bitwise_right_shift", reflected=True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", reflected=True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Traced:
        """NumPy comes here when its array or scalar stands to the left of an operator."""
        if "out" in options:
            raise TraceError("an array cannot take a traced value in place", hint="write a = a + x")
        if method != "__call__" or options or ufunc not in _UFUNCS:
            raise _not_numpy(ufunc.__name__ if method == "__call__" else method)
        return _call(_UFUNCS[ufunc], *inputs)

    def __array_function__(self, function: Callable[..., Any], *_: object) -> NoReturn:
        raise _not_numpy(function.__name__)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        self._checked()
        raise TraceError(
            f"cannot make a NumPy array: {_NO_DATA}",
            hint="use wgslfuse.ops on it, or return it from the fused function",
        )

    if not TYPE_CHECKING:  # Better messages, for what a type checker should still refuse.
        __bool__ = _refused(
            f"cannot branch on a traced value: {_NO_DATA}",
            "in place of if, and, or, min or max, write ops.where(cond, a, b); "
            "shapes and scalar arguments can be branched on",
        )
        __float__ = __int__ = __index__ = __complex__ = __round__ = _refused(
            f"cannot make a Python number: {_NO_DATA}", "use wgslfuse.ops on it"
        )
        __iter__ = __reversed__ = __contains__ = _refused(
            "cannot iterate over a traced value", "index it, as in x[0], or reduce it with ops.sum"
        )
        __setitem__ = _refused(
            "cannot assign to a part of a traced value", "use ops.where or ops.concat"
        )

        def __getattr__(self, name):
            hint = f"write ops.{name}(x, ...)" if name in OPS else _from_ops(name)
            fault = f"a traced value has no attribute '{name}'"
            raise AttributeError(f"{fault}; {hint}" if hint else fault)

    def __deepcopy__(self, _: object) -> Traced:
        return self

    def _checked(self) -> Node:
        if self._recorder is not current_recorder():
            raise TraceError(
                "this traced value has leaked from another call of a fused function",
                hint="it lasts for one call, on one thread: return it, and use the result",
            )
        return self._node


class TopK(NamedTuple):
    values: Traced
    indices: Traced


def apply(op: Op, arguments: Mapping[str, object]) -> Any:
    """The result or results of `op` on a user's arguments, given by parameter name."""
    read = {name: _argument(op.param(name).kind, value) for name, value in arguments.items()}
    recorder = _recorder()
    if isinstance(results := recorder.apply(op, read), Node):
        return Traced(recorder, results)
    parts = tuple(Traced(recorder, node) for node in results)
    return TopK(*parts) if op is TOPK else parts


def node_of(value: object) -> Node:
    """`value` must be a traced value, an array or a number."""
    if isinstance(value, Traced):
        return value._checked()
    if isinstance(value, DynamicExtent):
        return number(value.formula)
    return constant_of(_plain(value)) if isinstance(value, _NUMBERS) else _recorder().capture(value)


def _as_tensor(extent: Dynamic) -> Traced:
    return Traced(_recorder(), number(extent))


def _call(name: str, *positional: object) -> Traced:
    op = OPS[name]
    result: Traced = apply(op, {op.param(i).name: value for i, value in enumerate(positional)})
    return result


def _recorder() -> Recorder:
    if (recorder := current_recorder()) is None:
        raise TraceError(
            "wgslfuse.ops work only while a function is traced",
            hint="call them in a function under @wgslfuse.fuse",
        )
    return recorder


def _argument(kind: Kind, value: Any) -> object:
    """In the terms that a Param reads. What fits no kind is left for the Param to refuse."""
    if isinstance(value, list | tuple | range):
        return [_argument(kind, item) for item in value]
    if kind is Kind.FLAG:
        return _plain(value)
    if kind is Kind.DTYPE:
        return parse_dtype(value)
    is_tensor = kind in (Kind.TENSOR, Kind.TENSORS) and is_array(value)
    if is_tensor or isinstance(value, Traced | _NUMBERS):
        return node_of(value)
    return _argument(kind, value.tolist()) if isinstance(value, np.ndarray) else value


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _pick(pick: Any) -> Subscript | Node:
    if is_array(pick) and (node := node_of(pick)).constant is None:
        return node
    if pick is None or pick is ...:
        return pick
    if isinstance(pick, slice):
        return slice(*(b if b is None else _whole(b) for b in (pick.start, pick.stop, pick.step)))
    return _whole(pick)


def _whole(value: Any) -> Extent:
    if isinstance(value, DynamicExtent):
        return value.formula
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TraceError(
            f"cannot index a traced value with {type(value).__name__}",
            hint="an index holds whole numbers, slices, None, ... and one array of integers",
        )
    return operator.index(value)


def _not_numpy(name: str) -> TraceError:
    hint = f"write ops.{name}" if name in OPS else _from_ops(name) or "use wgslfuse.ops"
    return TraceError(f"NumPy's {name} cannot take a traced value", hint=hint)


def _from_ops(name: str) -> str | None:
    return (hint := other_op_hint(name)) and f"use wgslfuse.ops: {hint}"
