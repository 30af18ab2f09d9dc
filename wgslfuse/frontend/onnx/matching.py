"""What rules ask of a term."""

from collections.abc import Iterator, Sequence

from wgslfuse.frontend.onnx.terms import Term
from wgslfuse.symbolic.dynamic import Extent


def either_way(term: Term, name: str) -> Iterator[Sequence[Term]]:
    if term.op == name:
        yield from (term.operands, term.operands[::-1])


def unscaled(term: Term) -> tuple[Term, float]:
    """Less the numbers that multiply it, and their product."""
    factor = 1.0
    while True:
        match term:
            case Term("mul", [x, y]) if y.constant:
                term, factor = x, factor * y.constant
            case Term("mul", [y, x]) if y.constant:
                term, factor = x, factor * y.constant
            case Term("div", [x, y]) if y.constant:
                term, factor = x, factor / y.constant
            case _:
                return term, factor


def unexpanded(term: Term) -> Term:
    match term:
        case Term("expand", [x]):
            return x
        case Term("cast", [Term("expand", [x])]):  # A spec takes `expand` of a number for no bool.
            return term.given(x=x)
    return term


def axes_of(permutation: Term) -> list[int]:
    """Of a `permute` or a `transpose`."""
    rank, arguments = permutation.rank, permutation.arguments
    if permutation.op == "permute":
        return [axis % rank for axis in arguments["axes"]]
    axes, a, b = list(range(rank)), arguments.get("a", -2), arguments.get("b", -1)
    axes[a], axes[b] = axes[b], axes[a]
    return axes


def swaps_last_two(term: Term) -> bool:
    swapped = [*range(term.rank - 2), term.rank - 1, term.rank - 2]
    return term.op in ("permute", "transpose") and axes_of(term) == swapped


def counted(term: Term) -> Extent | None:
    """How far it counts from 0, if it is an `arange` with any number of axes of 1."""
    source = term.operands[0] if term.op == "reshape" else term
    is_plain = source.op == "arange" and source.arguments.keys() == {"start"}
    return term.node.size if is_plain and term.node.size in term.shape else None
