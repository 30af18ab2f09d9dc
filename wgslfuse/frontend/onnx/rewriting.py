"""Rewrites terms, from the inputs up, until no rule has more to say."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.values import as_dtype
from wgslfuse.graph.nodes import in_order
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.errors import SpecError

Rule = Callable[[Term], Term | None]
"""Gives an equal term, if it has a better one. Its shape need only broadcast to the old one's."""


def rewrite(roots: Iterable[Term], rules: Sequence[Rule]) -> dict[Term, Term]:
    """What has become of each term."""
    done: dict[Term, Term] = {}

    def settled(term: Term) -> Term:
        if term not in done:
            same = term.reading(settled)
            better = next(filter(None, (_replacement(same, rule) for rule in rules)), None)
            result = settled(better) if better else same
            done[term] = done[result] = result
        return done[term]

    for term in in_order(roots):  # In this order, the recursion stays shallow.
        settled(term)
    return done


def _replacement(term: Term, rule: Rule) -> Term | None:
    """A rule may count on the ops' own checks: where one refuses its term, it does not apply."""
    with suppress(SpecError):
        if (new := rule(term)) and new is not term:
            new = new if new.shape == term.shape else op("expand", new, term.shape)
            if term.node.is_logical:
                new = as_dtype(new, DType.BOOL)
            elif new.node.is_logical or new.node.element is not term.node.element:
                return None
            return None if new is term else new
    return None
