"""Formulas of dynamic dims that would grow without bound."""

import pytest

from wgslfuse import SpecError
from wgslfuse.frontend.yaml.reader import parse_spec

pytestmark = pytest.mark.no_device


HEAD = "sizes: {a: 1, b: 1, c: 2, d: 1000}\ndynamic: [a, b, c, d]\n"


@pytest.mark.parametrize(
    ("shape", "steps"),
    [
        ("d", ["x * " + " * ".join(["(a + b + c + 1)"] * 30).join("()")]),
        ("d", ["+a", *["_ * a"] * 60]),
        ("d", ["+d", *["(_ + d) // (c + 1)"] * 200]),
        ("d", ["a - 1", *["_ * 1e300"] * 60]),
        ("d", ["concat([_, _[::2]])"] * 60),
        (", ".join(["a + b + c"] * 16), ["reshape(x, [-1])"]),
    ],
    ids=["sums", "degree", "divisions", "scale", "slices", "axes"],
)
def test_a_formula_cannot_grow_without_bound(shape, steps):
    with pytest.raises(SpecError, match="formula in dynamic dims is too large") as caught:
        parse_spec(f"{HEAD}inputs: {{x: [{shape}]}}\nops:\n- " + "\n- ".join(steps))
    assert caught.value.location.line > 4
