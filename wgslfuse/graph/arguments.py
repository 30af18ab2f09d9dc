"""Applies an op to arguments: each is checked against its parameter, and made canonical."""

from collections.abc import Mapping
from typing import Any

from wgslfuse.graph.foreign import ARGUMENT_HINTS
from wgslfuse.graph.nodes import Node, Op, Several, number
from wgslfuse.graph.params import ALL_AXES, REQUIRED, Kind, Param
from wgslfuse.graph.promotion import I32
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.errors import SpecError, suggest
from wgslfuse.symbolic.dynamic import Dynamic, Extent

FIXED_AT_BUILD = "it shapes the code, so it cannot be set at run time"


def apply_op(op: Op, arguments: Mapping[str, object]) -> Node:
    """The result of `op` on arguments given by parameter name."""
    return op.node(*_read_arguments(op, arguments))


def results_of(op: Op, arguments: Mapping[str, object]) -> Node | tuple[Node, ...]:
    """As `apply_op`, but an op may have several."""
    read = _read_arguments(op, arguments)
    return op.results(*read) if isinstance(op, Several) else op.node(*read)


def _read_arguments(op: Op, arguments: Mapping[str, object]) -> tuple[list[Node], dict[str, Any]]:
    operands: list[Node] = []
    attrs: dict[str, Any] = {}
    for param in op.params:
        if param.name not in arguments and param.default is REQUIRED:
            raise SpecError(f"missing argument '{param.name}' of {op.signature}")
        value = read_argument(op, param, arguments.get(param.name))
        if isinstance(value, Node):
            operands.append(value)
        elif isinstance(value, list):
            operands += value
        else:
            attrs[param.name] = value
    return operands, attrs


def read_argument(op: Op, param: Param, value: object) -> object:
    """`None` stands for the default."""
    if value is None and param.default is not REQUIRED:
        value = param.default
    if value is None and param.default is None:
        return None
    if (result := _convert(param, value)) is None:
        kinds = [param.kind.value] * (param.kind is not Kind.CHOICE)
        items = value if isinstance(value, list) else [value]
        varies = any(isinstance(v, Node) and v.is_number and v.constant is None for v in items)
        raise SpecError(
            f"'{param.name}' must be {' or '.join([*kinds, *param.choices])}",
            hint=FIXED_AT_BUILD if varies else ARGUMENT_HINTS.get((op.name, param.name)),
        )
    return result


def _convert(param: Param, value: object) -> object:
    items = value if isinstance(value, list | tuple) else [value]
    match param.kind:
        case Kind.TENSOR if not isinstance(value, str):
            return _tensor(value)
        case Kind.TENSORS if items is value and items and all(map(_tensor, items)):
            return list(map(_tensor, items))
        case Kind.NUMBER:
            return _number(value)
        case Kind.NUMBERS if None not in map(_number, items):
            return tuple(map(_number, items))
        case Kind.BOUND:
            return _bound(value)
        case Kind.DATA:
            return _data(value)
        case Kind.DTYPE if isinstance(value, str):
            return DType.parse_written(value)
        case Kind.INTEGER:
            return _integer(value)
        case Kind.AXES if value == ALL_AXES:
            return ALL_AXES
        case Kind.INTEGERS | Kind.AXES if None not in map(_integer, items):
            return tuple(map(_integer, items))
        case Kind.SHAPE if None not in map(_extent, items):
            return tuple(map(_extent, items))
        case Kind.FLAG:
            return {"true": True, "false": False}.get(str(value).lower())
        case _ if param.choices and isinstance(value, str):
            if value.lower() in param.choices:
                return value.lower()
            raise SpecError(f"unknown {param.name} '{value}'", hint=suggest(value, param.choices))
    return None


def _tensor(value: object) -> Node | None:
    if isinstance(value, int | float | Dynamic):
        return number(value)
    return value if isinstance(value, Node) else None


def _number(value: object) -> float | None:
    node = _tensor(value)
    return node.constant if node else None


def _bound(value: object) -> Extent | float | None:
    """A float only if it was written as one."""
    if (node := _tensor(value)) is None:
        return None
    is_whole = node.is_weak or node.element is I32 or node.constant is None
    return node.whole if is_whole else node.constant


def _data(value: object) -> object:
    if isinstance(value, list | tuple):
        rows = tuple(map(_data, value))
        return None if None in rows else rows
    return None if isinstance(bound := _bound(value), Dynamic) else bound


def _extent(value: object) -> Extent | None:
    node = _tensor(value)
    return node.whole if node else None


def _integer(value: object) -> int | None:
    extent = _extent(value)
    return extent if isinstance(extent, int) else None
