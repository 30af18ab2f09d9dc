"""The elementwise steps between attention's first product and its softmax."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import Expr
from wgslfuse.compiler.wgsl.values import Value, literal
from wgslfuse.graph.formulas import Formula, infix
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.plan.elements import ElementType
from wgslfuse.symbolic.index import Index, broadcast_index
from wgslfuse.symbolic.shapes import Shape

_GAINS = 2.0**-60, 2.0**60
"""Beyond these, a gain could bring a hidden key back, or overflow."""


class Source(NamedTuple):
    """The product (0) or a step's result; or else one of the anchor's further operands."""

    is_operand: bool
    position: int


@dataclass(frozen=True)
class Step:
    formula: Formula
    sources: tuple[tuple[str, Source], ...]
    shape: Shape


@dataclass(frozen=True)
class Steps:
    """The softmax is taken of `gain` times what they give."""

    steps: tuple[Step, ...]
    gain: float

    @classmethod
    def between(cls, product: Node, nodes: Sequence[Node]) -> tuple["Steps", list[Node]]:
        """Of `nodes`, which follow from `product`. Also gives what else they read."""
        if gain := _plain_scale(product, nodes):
            return cls((), gain), []
        sources, steps = {product: Source(False, 0)}, list[Step]()
        operands: list[Node] = []
        for node in nodes:
            if not isinstance(node.op, Elementwise):  # A view that moves no element.
                sources[node] = sources[node.operands[0]]
                continue
            for operand in node.operands:
                if operand not in sources:
                    sources[operand] = Source(True, len(operands))
                    operands.append(operand)
            names = node.op.operand_names
            read = tuple(zip(names, map(sources.__getitem__, node.operands), strict=True))
            steps.append(Step(node.op.formula(node), read, node.shape))
            sources[node] = Source(False, len(steps))
        return cls(tuple(steps), 2.0), operands

    @property
    def binary_gain(self) -> Expr:
        """For `exp2`."""
        return literal(self.gain * math.log2(math.e), ElementType.F32).first_lane

    def write(self, emitter: Emitter, dots: Value, operands: Sequence[Node], index: Index) -> Value:
        """The scores at `index`. They are halved, so that no finite one passes for a hidden key."""
        if not self.steps:
            return dots
        results = [dots]

        def value(source: Source, shape: Shape) -> Value:
            if not source.is_operand:
                return results[source.position]
            operand = operands[source.position]
            return emitter.value(operand, broadcast_index(index, shape, operand.shape))

        for step in self.steps:
            values = {name: value(source, step.shape) for name, source in step.sources}
            rounds = not step.formula.only_picks
            results.append(emitter.apply(step.formula, values, is_fenced=rounds))
        return emitter.apply(infix("{x} * {y}"), {"x": results[-1], "y": literal(0.5, dots.type)})


def _plain_scale(product: Node, nodes: Sequence[Node]) -> float | None:
    """What `nodes` multiply by, if that is all they do. It then costs nothing."""
    gain, last = 1.0, product
    for node in nodes:
        others = [operand.constant for operand in node.operands if operand is not last]
        match node.op_name, others:
            case "reshape" | "slice", []:
                pass
            case "mul" | "scale", [float(factor)]:
                gain *= factor
            case "div", [float(divisor)] if divisor and node.operands[0] is last:
                gain /= divisor
            case _:
                return None
        last = node
    return gain if _GAINS[0] < gain < _GAINS[1] else None
