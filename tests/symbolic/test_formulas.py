"""What is proved of dynamic extents must hold at every value, and in u32 arithmetic."""

import operator
import re
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from wgslfuse.symbolic.dynamic import (
    Dim,
    as_u32,
    common_factor,
    lower_bound,
    maximum,
    nominal,
    rule_for,
    upper_bound,
)
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.rules import evaluate

pytestmark = pytest.mark.no_device

N, M = Dim("n", 0, 4, 9).extent, Dim("m", 1, 2, 3).extent
POINTS = [{"n": n, "m": m} for n, m in product(range(1, 10), range(1, 4))]


def in_wgsl(text, **values):
    """The value of an expression on u32s, which wrap."""
    names = {"u32": np.uint32, **{name: np.uint32(value) for name, value in values.items()}}
    text = text.replace("dim0()", "n").replace("dim1()", "m").replace("/", "//")
    with np.errstate(over="ignore"):
        return int(eval(re.sub(r"(\d+)u", r"u32(\1)", text), names))


@st.composite
def formulas(draw, depth=3):
    """An extent that is never below 0, and its value at each of POINTS."""
    if not depth or draw(st.integers(0, 4)) == 0:
        extent = draw(st.sampled_from([N, M, 1, 2, 3, 4, 8]))
        return extent, np.array([point.get(str(extent), extent) for point in POINTS])
    (a, values), (b, others) = draw(formulas(depth - 1)), draw(formulas(depth - 1))
    op = draw(st.sampled_from(["add", "sub", "mul", "floordiv", "mod", "max"]))
    if op == "max" or lower_bound(b) < 1 or (op == "sub" and lower_bound(a - b) < 0):
        return maximum(a, b), np.maximum(values, others)
    return getattr(operator, op)(a, b), getattr(operator, op)(values, others)


@settings(max_examples=150)
@given(formulas(), formulas(2))
def test_a_formula_keeps_its_value_and_its_bounds(drawn, other):
    extent, values = drawn
    assert lower_bound(extent) <= values.min() <= values.max() <= upper_bound(extent)
    assert [evaluate(rule_for(extent), point) for point in POINTS] == list(values)
    assert [in_wgsl(as_u32(extent), **point) for point in POINTS] == list(values)
    if lower_bound(other[0]) > 0:
        factors = [evaluate(rule_for(common_factor(extent, other[0])), point) for point in POINTS]
        assert not (values % factors).any() and not (other[1] % factors).any()


@settings(max_examples=150)
@given(formulas(1), formulas(1), formulas(2), st.booleans())
def test_dividing_a_position_is_right_in_u32(rows, cols, by, backwards):
    assume(all(lower_bound(extent) > 0 for extent, _ in (rows, cols, by)))
    row, col = Var("row", rows[0]).index, Var("col", cols[0]).index
    position = (Index((), rows[0] - 1) - row if backwards else row) * cols[0] + col
    texts = (position // by[0]).wgsl, (position % by[0]).wgsl
    for at in range(0, len(POINTS), 5):
        height, width, divisor = rows[1][at], cols[1][at], by[1][at]
        for i, j in product({0, height // 2, height - 1}, {0, width - 1}):
            expected = divmod((height - 1 - i if backwards else i) * width + j, divisor)
            assert tuple(in_wgsl(text, row=i, col=j, **POINTS[at]) for text in texts) == expected


def test_divisibility_is_proved_and_never_taken_from_the_size_at_hand():
    assert nominal(N) == 4 and N % 4 != 0 and N != 4
    assert (8 * N + 4) % 4 == 0 and (N * M + M) // (N + 1) == M


@pytest.mark.parametrize("use", [int, float, range, np.zeros, lambda n: n < 5, lambda n: max(n, 5)])
def test_a_formula_cannot_pass_for_a_plain_number(use):
    with pytest.raises(TypeError):
        use(N)
