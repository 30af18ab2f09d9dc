"""Recognises a softmax along the last axis, as the op lowers or as a user spells it out."""

from collections.abc import Container, Iterator
from dataclasses import dataclass

from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.reductions import TINY
from wgslfuse.plan.dtypes import F32_MAX


def keeps_order(node: Node) -> bool:
    """Whether it only gives its operand another shape, as `x[..., None]` does."""
    reshapes = ("reshape", "slice", "flatten", "squeeze", "unsqueeze", "expand")
    return node.op_name in reshapes and node.size == node.operands[0].size


@dataclass(frozen=True)
class Softmaxes:
    within: Container[Node]
    """It looks no further."""

    def logits_of(self, weights: Node, total: Node | None = None) -> Node | None:
        """`x`, if `weights` is `softmax(x)`; or is so once divided by `total`, if that is given."""
        if total:
            return self._exponent(weights, total)
        while weights in self.within and keeps_order(weights):
            [weights] = weights.operands
        found = (self._exponent(*fraction) for fraction in self.fractions(weights))
        return next(filter(None, found), None) or self._under_log_softmax(weights)

    def fractions(self, node: Node) -> Iterator[tuple[Node, Node]]:
        """Each way to read it as a numerator and a denominator."""
        if quotient := self._operands(node, "div"):
            yield quotient[0], quotient[1]
        factors = self._operands(node, "mul")
        for factor, other in zip(factors, factors[::-1], strict=True):
            yield from ((factor, divisor) for divisor in self._operands(other, "reciprocal"))

    def _under_log_softmax(self, weights: Node) -> Node | None:
        """Of `exp(x - log(sum(exp(x))))`."""
        for exponent in self._operands(weights, "exp"):
            if (terms := self._operands(exponent, "sub")) and (
                log := self._operands(terms[1], "log")
            ):
                powers = self._reduced(log[0], "sum", TINY)
                if powers and self._operands(powers, "exp") == terms[:1]:
                    return self._unshifted(terms[0])
        return None

    def _exponent(self, powers: Node, total: Node) -> Node | None:
        exponent = self._operands(powers, "exp")
        is_its_sum = exponent and self._reduced(total, "sum", TINY) is powers
        return self._unshifted(*exponent) if is_its_sum else None

    def _unshifted(self, x: Node) -> Node:
        """Taking off a row's maximum changes no weight."""
        while terms := self._operands(x, "sub"):
            if self._reduced(terms[1], "max", -F32_MAX) is not terms[0]:
                break
            x = terms[0]
        return x

    def _reduced(self, node: Node, op: str, floor: float) -> Node | None:
        """`x`, if `node` is `op(x, -1, keepdims=true)`, perhaps held above `floor`."""
        shape = node.shape
        if (bounded := self._operands(node, "maximum")) and bounded[1].constant == floor:
            node = bounded[0]
        while node in self.within and keeps_order(node):
            [node] = node.operands
        for x in self._operands(node, op):
            padded = (1,) * (len(x.shape) - len(shape)) + shape
            if node.attrs["axis"] == (len(x.shape) - 1,) and padded == (*x.shape[:-1], 1):
                return x
        return None

    def _operands(self, node: Node, op: str) -> tuple[Node, ...]:
        return node.operands if node in self.within and node.op_name == op else ()
