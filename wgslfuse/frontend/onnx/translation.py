"""The record of one ONNX op: a function, whose signature says what it takes and honours."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args, get_origin

from onnx.defs import OpSchema

from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.values import Value
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Dynamic, is_dynamic
from wgslfuse.symbolic.shapes import Shape


@dataclass(frozen=True)
class Site:
    """What a translation may need to know of its node."""

    opset: int
    outputs: int
    dtype: DType
    """Of its first output."""


@dataclass(frozen=True)
class Empty:
    """A result with no elements. No spec can state one, but `Concat` can leave it out."""

    shape: Shape


Result: TypeAlias = Term | Array | Value | Empty


@dataclass(frozen=True)
class Translation:
    """Inputs go to the function in order, and attributes by their names in lower case.

    | A parameter's type | It is given |
    |---|---|
    | `Term`, or none | a tensor |
    | `Value` | a tensor that may be known at import |
    | `Site` | the node's, under the name `site` |
    | `Literal[...]` | one of those. Any other value is refused |
    | any other | numbers that are known at import. `Extent` takes dynamic dims too |

    An attribute with no parameter is refused, unless it has its default value.
    """

    name: str
    function: Callable[..., Result | Sequence[Result]] | None = None
    """With none, the op is taken as the standard spells it out, in other ops."""

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        assert self.function
        return inspect.signature(self.function).parameters

    def honours(self, attribute: str, value: object) -> bool:
        if not self.function:
            return True
        if not (parameter := self._parameters.get(attribute.lower())):
            return False
        return get_origin(kind := parameter.annotation) is not Literal or value in get_args(kind)

    def apply(
        self,
        schema: OpSchema,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, Any],
        site: Site,
    ) -> Sequence[Result]:
        assert self.function
        kinds = [p.annotation for p in self._parameters.values() if p.kind is not p.KEYWORD_ONLY]
        positional = [
            value
            and _argument(value, kinds[min(i, len(kinds) - 1)], schema, i)  # The last may be `*`.
            for i, value in enumerate(inputs)
        ]
        offered = {name.lower(): value for name, value in attributes.items()} | {"site": site}
        keywords = {name: value for name, value in offered.items() if name in self._parameters}
        results = self.function(*positional, **keywords)
        return results if isinstance(results, Sequence) else [results]


def direct(name: str, spec_op: str) -> Translation:
    """For an op that a spec has too, with the same operands and no attributes."""
    return Translation(name, lambda *operands: op(spec_op, *operands))


def _argument(value: Value, annotation: object, schema: OpSchema, position: int) -> object:
    kinds = set(_kinds(annotation))
    if kinds & {Term, inspect.Parameter.empty}:
        return value.term
    if Value in kinds:
        return value
    what = f"its input '{schema.inputs[position].name}'"
    if value.array is None:
        raise SpecError(f"{what} is computed at run time, and must be known at import")
    numbers = value.array.ravel().tolist()
    if is_dynamic(*numbers) and Dynamic not in kinds:
        raise SpecError(f"{what} depends on a dynamic dim")
    if list not in kinds and len(numbers) != 1:
        raise SpecError(f"{what} must be one number")
    return numbers if list in kinds else numbers[0]


def _kinds(annotation: object) -> Iterator[object]:
    yield get_origin(annotation) or annotation
    for argument in get_args(annotation):
        yield from _kinds(argument)
