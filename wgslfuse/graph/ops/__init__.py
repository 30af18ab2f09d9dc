"""The op table."""

from collections.abc import Iterable

from wgslfuse.graph.arguments import apply_op
from wgslfuse.graph.foreign import other_op_hint, plain
from wgslfuse.graph.nodes import Node, Op
from wgslfuse.graph.ops import (
    attention,
    channel_norms,
    contractions,
    convolution,
    elementwise,
    integers,
    lookups,
    making,
    pooling,
    reductions,
    resampling,
    reshaping,
    searching,
    views,
)
from wgslfuse.support.errors import SpecError, suggest

_TABLES = (
    *(elementwise, integers, making, reductions, channel_norms, searching, contractions),
    *(convolution, attention, pooling, resampling, lookups, views, reshaping),
)
OPS: dict[str, Op] = {op.name: op for table in _TABLES for op in table.OPS}
_BY_PLAIN_NAME = {plain(name): op for name, op in OPS.items()}


def is_op(name: str) -> bool:
    return plain(name) in _BY_PLAIN_NAME


def find_op(name: str, others: Iterable[str] = ()) -> Op:
    """The op called `name`, in any letter case and with or without underscores.

    If there is none, the error may suggest one of `others`.
    """
    if op := _BY_PLAIN_NAME.get(plain(name)):
        return op
    raise SpecError(f"unknown op '{name}'", hint=suggest_op(name, others))


def suggest_op(name: str, values: Iterable[str] = ()) -> str:
    """For a name that is no op. It may also be a slip for one of `values`."""
    return other_op_hint(name) or suggest(name, [*OPS, *values]) or "`wgslfuse ops` lists them"


def call(name: str, *positional: object, **keywords: object) -> Node:
    op = OPS[name]
    return apply_op(op, {op.param(i).name: value for i, value in enumerate(positional)} | keywords)
