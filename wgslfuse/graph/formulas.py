"""How an elementwise op is written in WGSL, with all that the compiler needs to know of that."""

from dataclasses import dataclass, replace

CHEAP = 1
"""The cost of an addition."""
COSTLY = 8
"""The cost of a transcendental function."""


@dataclass(frozen=True)
class Formula:
    """`text` has `{name}` for each operand.

    `{convert}` is the result's type, `{unsigned}` u32 at its width, and `{zero}` the 0 of the first
    operand's type.
    """

    text: str
    cost: int = CHEAP
    mixes_widths: bool = False
    """Whether scalars may stand among vectors in it, as they may around WGSL's operators."""
    helper: str | None = None
    """A function of `math.wgsl` that it calls. Those take only vectors."""
    is_one_call: bool = False
    only_picks: bool = False
    """Whether it rounds nothing, as when it gives one of its operands, or the negative of one."""
    bounds_first: bool = False
    """Whether `x` meets a constant only after `clamp`, `min` or `abs`, so that none can merge."""
    multiplies_first: bool = False
    """Whether its operands are multiplied or divided before anything is added to them."""


def infix(text: str) -> Formula:
    """Of arithmetic operators alone."""
    return Formula(text, mixes_widths=True)


def builtin(text: str, cost: int = CHEAP) -> Formula:
    """Of operators, and of WGSL's own functions."""
    return Formula(text, cost)


def picks(text: str) -> Formula:
    return Formula(text, only_picks=True)


def helper(name: str, arguments: str = "{x}", cost: int | None = None) -> Formula:
    return Formula(f"{name}({arguments})", cost or COSTLY, helper=name, is_one_call=True)


def exact(formula: Formula) -> Formula:
    return replace(formula, only_picks=True)


def bounded(formula: Formula) -> Formula:
    return replace(formula, bounds_first=True)


def scaling(formula: Formula) -> Formula:
    return replace(formula, multiplies_first=True)


def predicate(text: str, helper: str) -> Formula:
    """1 where `text`, which calls `helper`, is true, and otherwise 0."""
    return Formula(f"{{convert}}({text})", helper=helper, is_one_call=True)


def gated_by(name: str) -> Formula:
    """`x` times a helper of `x`."""
    return Formula(f"{{x}} * {name}({{x}})", COSTLY, helper=name)
