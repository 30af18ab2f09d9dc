"""Rules: how a shape or a grid follows from the dims that are set at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Annotated, Literal

from msgspec import Meta, Struct

OPERATIONS: Mapping[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
}
"""No operand of `div` or `mod` is negative, so every language rounds them alike."""

_SUMS = "add", "sub"
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "mod": "%"}


class Operation(Struct, frozen=True):
    """An operation on two rules: whole numbers, dims' names or operations. div rounds down."""

    op: Literal[tuple(OPERATIONS)]  # type: ignore[valid-type]
    args: tuple[Rule, Rule]


Rule = Annotated[int, Meta(ge=0)] | str | Operation
"""A number, a dim's name, or an operation on two rules."""


def dims_in(*rules: Rule) -> set[str]:
    nested = (dims_in(*rule.args) for rule in rules if isinstance(rule, Operation))
    return {rule for rule in rules if isinstance(rule, str)}.union(*nested)


def evaluate(rule: Rule, dims: Mapping[str, int]) -> int:
    if isinstance(rule, Operation):
        return OPERATIONS[rule.op](*(evaluate(arg, dims) for arg in rule.args))
    return dims[rule] if isinstance(rule, str) else rule


def chained(op: str, rules: Sequence[Rule]) -> Rule:
    return reduce(lambda a, b: Operation(op, (a, b)), rules)


def as_text(rule: Rule, suffix: str = "", division: str = "//") -> str:
    """As a spec would write it, or with other spellings of its numbers and `div`."""
    if not isinstance(rule, Operation):
        return rule if isinstance(rule, str) else f"{rule}{suffix}"
    a, b = (as_text(arg, suffix, division) for arg in rule.args)
    if rule.op in ("min", "max"):
        return f"{rule.op}({a}, {b})"
    left, right = (arg.op if isinstance(arg, Operation) else None for arg in rule.args)
    is_a_sum = rule.op in _SUMS
    if not is_a_sum and left in (*_SUMS, "div", "mod"):
        a = f"({a})"
    if right in _SUMS or (not is_a_sum and right in ("mul", "div", "mod")):
        b = f"({b})"
    return f"{a} {_SYMBOLS.get(rule.op, division)} {b}"
