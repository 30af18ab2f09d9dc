"""Terms: the expressions of a spec, as data that can be rewritten before it is written down."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from wgslfuse.graph.arguments import results_of
from wgslfuse.graph.graph import Input
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.nodes import number as number_node
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.lookups import index_into
from wgslfuse.graph.ops.slices import Subscript
from wgslfuse.graph.params import Kind
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Dynamic, Extent, is_dynamic
from wgslfuse.symbolic.shapes import Shape

Operand: TypeAlias = "Term | Extent | float"


def _operator(name: str, is_reflected: bool = False) -> Callable[[Term, Operand], Term]:
    return lambda x, y: op(name, y, x) if is_reflected else op(name, x, y)


@dataclass(frozen=True, eq=False)
class Term:
    """Equal expressions are one object, so `is` compares them."""

    __match_args__ = ("op", "operands")

    op: str
    """An op's name, or `index`, `number`, `input` or `weight`."""
    arguments: Mapping[str, Any] = field(repr=False)
    """By parameter, less those that are left at their defaults."""
    node: Node
    """What a spec makes of it, which gives its shape and its type."""
    part: int | None = None
    """Which result it is, of an op that has several."""

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __mod__ = _operator("floor_divide"), _operator("remainder")
    __pow__, __matmul__ = _operator("pow"), _operator("matmul")
    __lt__, __gt__, __and__ = _operator("lt"), _operator("gt"), _operator("bitwise_and")

    def __neg__(self) -> Term:
        return op("neg", self)

    def __getitem__(self, key: Subscript | Term | tuple[Subscript | Term, ...]) -> Term:
        return make("index", {"x": self, "key": key if isinstance(key, tuple) else (key,)})

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def constant(self) -> float | None:
        return self.node.constant

    @cached_property
    def operands(self) -> tuple[Term, ...]:
        return tuple(_terms_in(tuple(self.arguments.values())))

    def along(self, axis: int, pick: Subscript | Term) -> Term:
        """`x[:, :, pick]`."""
        return self[(*[slice(None)] * axis, pick)]

    def given(self, **arguments: object) -> Term:
        """The same op, with these arguments in place of its own."""
        return make(self.op, {**self.arguments, **arguments}, self.part)

    def reading(self, replace: Callable[[Term], Term]) -> Term:
        if all(replace(operand) is operand for operand in self.operands):
            return self
        return self.given(**{k: _mapped(value, replace) for k, value in self.arguments.items()})


class UnequalExtentsError(SpecError):
    """An op failed, and needs two dynamic extents to be one."""

    def __init__(self, error: SpecError, extents: tuple[Extent, Extent]) -> None:
        super().__init__(error.message)
        self.extents = extents


_made: WeakValueDictionary[Hashable, Term] = WeakValueDictionary()


def op(name: str, /, *positional: object, **keywords: object) -> Term:
    """`None` leaves an argument at its default."""
    return make(name, {OPS[name].param(i).name: v for i, v in enumerate(positional)} | keywords)


def make(name: str, given: Mapping[str, Any], part: int | None = None) -> Term:
    arguments = dict(given if name == "index" else _canonical(name, given))
    key = name, part, _hashable(tuple(arguments.items()))
    if not (term := _made.get(key)):
        term = _made[key] = Term(name, arguments, _node(name, arguments, part), part)
    return term


def number(value: Extent | float) -> Term:
    new = Term("number", {"value": value}, number_node(value))
    return _made.setdefault(_hashable(value), new)


def leaf(name: str, shape: Shape, dtype: DType, array: Array | None = None) -> Term:
    """An input, or a weight if it has an `array`. `name` is the model's own."""
    arguments = {"name": name, "dtype": dtype, "array": array}
    return Term("input" if array is None else "weight", arguments, Input.of("", shape, dtype).node)


def transposed_weight(weight: Term) -> Term:
    """Another weight, which is stored the other way round."""
    name, dtype, array = weight.arguments.values()
    return _made.setdefault(("transposed", weight), leaf(name, weight.shape[::-1], dtype, array.T))


def _canonical(name: str, given: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for param in OPS[name].params:
        value = given.get(param.name)
        if isinstance(value, list | range):
            value = tuple(value)
        if param.kind is Kind.TENSOR and isinstance(value, int | float | Dynamic):
            value = number(value)
        written = value.constant if isinstance(value, Term) else value
        if value is not None and (written is None or written != param.default):
            yield param.name, value


def _node(name: str, arguments: Mapping[str, Any], part: int | None) -> Node:
    nodes = {key: _mapped(value, lambda term: term.node) for key, value in arguments.items()}
    if name == "index":
        return index_into(nodes["x"], nodes["key"])
    try:
        results = results_of(OPS[name], nodes)
    except SpecError as error:
        for a, b in _extents_that_meet(name, arguments):
            if a != b and is_dynamic(a) and is_dynamic(b):
                raise UnequalExtentsError(error, (a, b)) from None
        raise
    return results if isinstance(results, Node) else results[part or 0]


def _extents_that_meet(name: str, arguments: Mapping[str, Any]) -> Iterator[tuple[Extent, Extent]]:
    shapes: list[Sequence[Extent]] = [t.shape for t in _terms_in(tuple(arguments.values()))]
    if name == "matmul":
        a, b = shapes
        shapes = [(*a[:-2], *a[-1:]), b[:-1] or b]
    elif name == "concat":
        axis = arguments.get("axis", 0)
        shapes = [(*shape[:axis], *shape[axis:][1:]) for shape in shapes]
    elif OPS[name].category != "elementwise":
        return
    for place, first in enumerate(shapes):
        for second in shapes[place + 1 :]:
            yield from zip(reversed(first), reversed(second), strict=False)


def _terms_in(value: object) -> Iterator[Term]:
    if isinstance(value, Term):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _terms_in(item)


def _mapped(value: object, function: Callable[[Term], object]) -> Any:
    if isinstance(value, tuple):
        return tuple(_mapped(item, function) for item in value)
    return function(value) if isinstance(value, Term) else value


def _hashable(value: object) -> Hashable:
    """It tells 1 from 1.0, as a spec does, and 0.0 from -0.0."""
    if isinstance(value, slice):
        value = slice, value.start, value.stop, value.step
    if isinstance(value, tuple):
        return tuple(map(_hashable, value))
    return repr(value) if isinstance(value, int | float) else value
