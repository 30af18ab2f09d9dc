"""A Python function for each op in the table."""

import warnings
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from wgslfuse.frontend.call_slips import Given, WrittenCall, can_slip, find_slip
from wgslfuse.frontend.tracing.traced import apply
from wgslfuse.frontend.tracing.trees import is_array
from wgslfuse.graph.nodes import Op, Several
from wgslfuse.graph.ops.searching import TOPK
from wgslfuse.graph.params import ALL_AXES, REQUIRED, Kind, Param
from wgslfuse.support.errors import SpecError, SpecWarning, annotated

_TYPES = {
    Kind.TENSOR: "Operand",
    Kind.TENSORS: "Sequence[Operand]",
    Kind.NUMBER: "float",
    Kind.NUMBERS: "float | Sequence[float]",
    Kind.BOUND: "float",
    Kind.DATA: "ArrayLike",
    Kind.DTYPE: "DTypeLike",
    Kind.INTEGER: "int",
    Kind.FLAG: "bool",
}
_WHOLE_NUMBERS = "int | Sequence[int]"


class _Source(str):
    """An annotation that shows as it is written."""

    def __repr__(self) -> str:
        return str(self)


def op_function(op: Op) -> Callable[..., Any]:
    def function(*positional: object, **keywords: object) -> Any:
        arguments: dict[str, object] = {}
        given: list[tuple[int | str, object]] = [*enumerate(positional), *keywords.items()]
        for key, value in given:
            if (name := op.param(key).name) in arguments:
                raise SpecError(f"'{name}' is given twice")
            arguments[name] = value
        result = apply(op, arguments)
        if can_slip(op):
            named = {op.param(key).name: _given(value) for key, value in keywords.items()}
            if slip := find_slip(call := WrittenCall(op, list(map(_given, positional)), named)):
                message = annotated(slip.message(call), hint=slip.hint)
                warnings.warn(message, SpecWarning, stacklevel=2)
        return result

    function.__name__ = function.__qualname__ = op.name
    function.__module__ = "wgslfuse.ops"
    function.__doc__ = docstring(op)
    function.__signature__ = signature(op)  # type: ignore[attr-defined]
    return function


def _given(value: Any) -> Given:
    if is_array(value):
        return Given("<tensor>", tuple(getattr(value, "shape", ())))
    value = value.item() if isinstance(value, np.generic) else value
    return Given(repr(value), number=value if isinstance(value, int | float) else None)


def signature(op: Op) -> Signature:
    parameters = [
        Parameter(
            param.name,
            Parameter.POSITIONAL_OR_KEYWORD,
            default=Parameter.empty if param.default is REQUIRED else _default(param),
            annotation=_Source(_annotation(param)),
        )
        for param in op.params
    ]
    several = "TopK" if op is TOPK else "tuple[Traced, ...]"
    returned = several if isinstance(op, Several) else "Traced"
    return Signature(parameters, return_annotation=_Source(returned))


def docstring(op: Op) -> str:
    takes_all = any(param.default == ALL_AXES for param in op.params)
    return f"Gives {op.summary}." + " With no `axis`, it takes them all." * takes_all


def _default(param: Param) -> object:
    return None if param.default == ALL_AXES else param.default


def _annotation(param: Param) -> str:
    types = [] if param.kind is Kind.CHOICE else [_TYPES.get(param.kind, _WHOLE_NUMBERS)]
    if param.choices:
        types.append(f"Literal[{', '.join(map(repr, param.choices))}]")
    is_optional = param.kind is Kind.TENSOR and param.default is not REQUIRED
    if is_optional or param.default in (ALL_AXES, None):
        types.append("None")
    return " | ".join(types)
