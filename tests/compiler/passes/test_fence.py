"""Where fences go. `fused_cases.yaml` holds the answers that depend on them."""

import pytest

from tests.helpers.harness import program_of, spec_of

pytestmark = pytest.mark.no_device


def fenced(steps, dtype="f32", fused=True):
    spec = spec_of({"x": [8, 8], "y": [8, 8]}, *steps.split("; "))
    fusion = program_of(spec, dtype, fused=fused).fusion
    return sorted(fusion.labels[node] for group in fusion.groups for node in group.fenced)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("a = 1 - x; a + 1e-9", ["a"]),
        ("a = x * x; b = y * y; a - b", ["a", "b"]),
        ("a = x + 1; b = relu(transpose(a)) * 0.5; b - 1", ["a"]),
        ("a = x + 1; a * 3", ["a"]),
        ("a = x + y; a * 3", []),
        ("a = x + 1; tanh(a)", []),
        ("a = x * y; sum(a, 1)", []),
        ("layer_norm(x)", []),
    ],
)
def test_only_a_rounded_result_that_another_op_could_rearrange_is_fenced(steps, expected):
    assert fenced(steps) == expected


def test_a_product_of_two_f16_values_is_exact_and_needs_none():
    assert fenced("a = x * y; a + x") == ["a"]
    assert fenced("a = x * y; a + x", "f16") == []
    assert fenced("a = 4 * x; a + y") == ["a"]  # In f32 it may overflow.
    assert fenced("a = 4 * x; a + y", "f16") == []
    assert fenced("a = 0.1 * x; a + y", "f16") == ["a"]


def test_the_unfused_plan_pays_for_none():
    assert fenced("a = 1 - x; a + 1e-9", fused=False) == []
