import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wgslfuse.symbolic.index import Index, Var, broadcast_index, restride

pytestmark = pytest.mark.no_device

A, B = Var("a", 24), Var("b", 4)
GRID = dict(zip((A, B), np.meshgrid(range(24), range(4)), strict=True))


def both(operation, left, right):
    """`operation` on the symbolic index and on its table of values."""
    right = right if isinstance(right, tuple) else (right, right)
    return operation(left[0], right[0]), operation(left[1], right[1])


def extend(children):
    by_number = st.sampled_from([operator.add, operator.mul, operator.floordiv, operator.mod])
    numbers = st.sampled_from([1, 2, 3, 4, 6, 8, 12])
    return st.one_of(
        st.builds(both, by_number, children, numbers),
        st.builds(both, st.sampled_from([operator.add, operator.sub]), children, children),
    )


@settings(max_examples=400)
@given(st.recursive(st.sampled_from([(var.index, GRID[var]) for var in GRID]), extend))
def test_simplifying_keeps_the_value_and_the_bounds(pair):
    index, table = pair
    assert index.bounds[0] <= table.min() <= table.max() <= index.bounds[1]
    for a, b in [(0, 0), (23, 3), (7, 2), (12, 1), (17, 0)]:
        at = index.substitute({A: Index((), a), B: Index((), b)})
        assert at == Index((), table[b, a])


@pytest.mark.parametrize(
    ("index", "text"),
    [
        ((A.index * 4 + B.index) // 4, "a"),
        ((A.index * 4 + B.index) % 4, "b"),
        ((A.index * 4 + B.index) % 12, "(a % 3u) * 4u + b"),
        (A.index // 5 * 5 + A.index % 5, "a"),
        (A.index // 2 % 3 * 2 + A.index % 2, "a % 6u"),
        (A.index // 2 // 3, "a / 6u"),
        (A.index % 24, "a"),
        (A.index - B.index * 2 - 1, "a - b * 2u - 1u"),
        (broadcast_index(A.index, (2, 3, 4), (3, 4)), "a % 12u"),
        (broadcast_index(A.index, (2, 3, 4), (3, 1)), "(a / 4u) % 3u"),
        (restride(restride(A.index, (4, 6), (1, 4)), (6, 4), (1, 6)), "a"),
    ],
)
def test_simplest_form(index, text):
    assert index.wgsl == text
