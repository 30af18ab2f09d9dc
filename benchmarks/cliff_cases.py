"""Seeded memory-bound graphs, over layouts, axes, odd sizes and dtypes."""

import json
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from wgslfuse.frontend.yaml.reader import parse_spec
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Case

EXTENTS = (2, 3, 4, 7, 8, 12, 14, 16, 24, 32, 49, 56, 64, 96, 128, 197, 256, 384, 768, 1000, 4096)
ODD_EXTENTS = (3, 5, 7, 13, 33, 49, 77, 127, 197, 577, 1001, 4097, 30523, 50257)
REDUCTIONS = ("sum", "mean", "max", "var", "logsumexp")

Shape = list[int]
_Program = tuple[dict[str, Shape], list[str]]
"""The shapes of the inputs, of which the first is `x`, and the steps."""


@dataclass(frozen=True)
class Drawn:
    kind: str
    inputs: dict[str, Shape]
    steps: list[str]
    dtype: DType
    x_dtype: DType

    @cached_property
    def spec(self) -> Spec:
        x = {"shape": self.inputs["x"], "dtype": self.x_dtype}
        return parse_spec(json.dumps({"inputs": {**self.inputs, "x": x}, "ops": self.steps}))

    @property
    def case(self) -> Case:
        return self.spec.case(next(iter(self.spec.sizes)), self.dtype)

    def __str__(self) -> str:
        return f"{self.x_dtype}{self.inputs['x']}: {'; '.join(self.steps)}"


def draw_cases(seed: int, count: int, least_bytes: int) -> Iterator[Drawn]:
    """The kinds take turns. `x` alone has `least_bytes` or more."""
    for number in range(count):
        kind = list(KINDS)[number % len(KINDS)]
        draw = random.Random(f"{seed}/{number}")
        x_dtype = draw.choice([DType.F16] * 4 + [DType.F32] * 3 + [DType.BF16])
        dtype = DType.F32 if x_dtype is DType.F32 else DType.F16
        inputs, steps = KINDS[kind](draw, least_bytes * 8 // x_dtype.storage.bits)
        yield Drawn(kind, inputs, steps, dtype, x_dtype)


def _shape(draw: random.Random, elements: int, last: Sequence[int] = EXTENTS) -> Shape:
    """One axis, which is never a given last one, makes up the size."""
    while True:
        rank = draw.choice([2, 3, 3, 4, 4])
        shape = [*(draw.choice(EXTENTS) for _ in range(rank - 1)), draw.choice(last)]
        free = draw.randrange(rank - (last is not EXTENTS))
        rest = math.prod(shape) // shape[free]
        multiple = draw.choice([1, 8, 8])
        if rest * multiple * 2 <= elements:
            shape[free] = math.ceil(elements / rest / multiple) * multiple
            return shape


def _row_program(draw: random.Random, x: str, length: int) -> _Program:
    """Over the last axis."""
    norms = {"gain": [length]}, [f"layer_norm({x}, gain)", f"rms_norm({x}, gain)"]
    inputs, steps = draw.choice([norms, ({}, [f"softmax({x})", f"log_softmax({x})"])])
    return inputs, [draw.choice(steps)]


def _permuted(draw: random.Random, elements: int) -> _Program:
    x = _shape(draw, elements)
    order = axes = list(range(len(x)))
    while order == axes:
        order = draw.sample(axes, len(axes))
    moved, back = [x[axis] for axis in order], [order.index(axis) for axis in axes]
    view = f"permute(x, {order})"
    before, first = _row_program(draw, "x", x[-1])
    after, last = _row_program(draw, view, moved[-1])
    programs: list[_Program] = [
        ({"bias": x[-1:]}, [f"permute(relu(x + bias), {order})"]),
        ({"y": moved}, [f"{view} * 0.5 + y"]),
        (after, last),
        (before, [*first, f"permute(_, {order})"]),
        (after, [*last, f"x + permute(_, {back})"]),
        ({}, [f"{draw.choice(REDUCTIONS)}({view}, {draw.choice(axes)})"]),
    ]
    inputs, steps = draw.choice(programs)
    return {"x": x, **inputs}, steps


def _odd(draw: random.Random, elements: int) -> _Program:
    x = _shape(draw, elements, ODD_EXTENTS)
    programs: list[_Program] = [
        ({"bias": x[-1:], "scale": [*x[:-1], 1]}, ["silu(x * scale + bias)"]),
        _row_program(draw, "x", x[-1]),
        _row_program(draw, "x * 0.5", x[-1]),
        ({}, [f"{draw.choice([*REDUCTIONS, 'argmax'])}(x, -1)"]),
        ({}, ["x[..., 2:] - 2 * x[..., 1:-1] + x[..., :-2]"]),
        ({"y": x}, ["concat([x, relu(y)], -1)"]),
        ({}, [draw.choice(["pad(x, [1, 2])", "flip(x, -1)", "cumsum(x, -1)"])]),
    ]
    inputs, steps = draw.choice(programs)
    return {"x": x, **inputs}, steps


def _off_the_last_axis(draw: random.Random, elements: int) -> _Program:
    x = _shape(draw, elements)
    axis = draw.randrange(len(x) - 1)
    others = [other for other in range(len(x)) if other != axis]
    axes = sorted([axis, *draw.sample(others, draw.randrange(len(others)))])
    centred = f"x - mean(x, {axes}, true)"
    steps = [
        f"{draw.choice(REDUCTIONS)}(x, {axes})",
        f"{draw.choice(REDUCTIONS)}(square(x), {axes})",
        f"softmax(x, {axis})",
        f"({centred}) * rsqrt(var(x, {axes}, true, 0) + 1e-5)",
        f"x / max(abs(x), {axes}, true)",
        f"{draw.choice(['argmax', 'cumsum'])}(x, {axis})",
    ]
    return {"x": x}, [draw.choice(steps)]


KINDS: dict[str, Callable[[random.Random, int], _Program]] = {
    "permuted": _permuted,
    "odd last axis": _odd,
    "off the last axis": _off_the_last_axis,
}
