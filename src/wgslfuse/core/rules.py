"""Rules: how a shape or a grid follows from the dims that are set at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True)
class Operation:
    op: str
    args: tuple[Rule, Rule]


Rule = int | str | Operation
"""A number, a dim's name, or an operation on two rules."""


def evaluate(rule: Rule, dims: Mapping[str, int]) -> int:
    if isinstance(rule, Operation):
        return OPERATIONS[rule.op](*(evaluate(arg, dims) for arg in rule.args))
    return dims[rule] if isinstance(rule, str) else rule


def rule_to_json(rule: Rule) -> Any:
    if isinstance(rule, Operation):
        return {"op": rule.op, "args": [rule_to_json(arg) for arg in rule.args]}
    return rule
