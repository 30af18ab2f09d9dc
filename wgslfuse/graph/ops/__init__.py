"""The op table."""

from wgslfuse.graph.arguments import apply_op
from wgslfuse.graph.nodes import Node, Op
from wgslfuse.graph.ops import contractions, convolution, elementwise, reductions, views
from wgslfuse.support.errors import SpecError, suggest

_TABLES = elementwise.OPS, reductions.OPS, contractions.OPS, convolution.OPS, views.OPS
OPS: dict[str, Op] = {op.name: op for table in _TABLES for op in table}


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


_BY_PLAIN_NAME = {_plain(name): op for name, op in OPS.items()}


def is_op(name: str) -> bool:
    return _plain(name) in _BY_PLAIN_NAME


def find_op(name: str) -> Op:
    """The op called `name`, in any letter case and with or without underscores."""
    if op := _BY_PLAIN_NAME.get(_plain(name)):
        return op
    raise SpecError(f"unknown op '{name}'", hint=suggest(name, OPS) or "`wgslfuse ops` lists them")


def call(name: str, *positional: object, **keywords: object) -> Node:
    op = OPS[name]
    return apply_op(op, {op.param(i).name: value for i, value in enumerate(positional)} | keywords)
