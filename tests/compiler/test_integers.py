"""Which values are integers, and that those are exact."""

import operator

import numpy as np
import pytest

from tests.helpers.harness import graph_of, plan_of, spec_of
from wgslfuse.graph.reference import evaluate
from wgslfuse.support.errors import SpecError

LEAST, MOST = -(2**31), 2**31 - 1
AWKWARD = [LEAST, LEAST + 1, -16777217, -33, -7, -1, 0, 1, 2, 3, 31, 32, 33, 16777217, MOST]
INPUTS = {
    "x": [4],
    "i": {"shape": [4], "dtype": "i32"},
    "b": {"shape": [4], "dtype": "bool"},
    "q": {"shape": [32], "dtype": "q8"},
}
KEYS = {"sizes": {"n": 4}, "dynamic": ["n"], "params": {"p": 2}}


def wrapped(value):
    return (value - LEAST) % 2**32 + LEAST


def shifted(shift):
    return lambda a, b: shift(a, b if 0 <= b < 32 else 32)


def unless_by_zero(divide):
    return lambda a, b: divide(a, b) if b else 0


BINARY = {
    "a + b": operator.add,
    "a - b": operator.sub,
    "a * b": operator.mul,
    "a // b": unless_by_zero(operator.floordiv),
    "a % b": unless_by_zero(operator.mod),
    "a & b": operator.and_,
    "a | b": operator.or_,
    "a ^ b": operator.xor,
    "a << b": shifted(operator.lshift),
    "a >> b": shifted(operator.rshift),
    "a < b": operator.lt,
    "a == b": operator.eq,
    "maximum(a, b)": max,
    "abs(a) - ~b": lambda a, b: abs(a) - ~b,
    "-a + b // 8 + b % 4": lambda a, b: -a + b // 8 + b % 4,
    "a // -3 + b % 7": lambda a, b: a // -3 + b % 7,
    "a * 2654435761 & 0xFFFFFF00 | b": lambda a, b: a * 2654435761 & 0xFFFFFF00 | b,
    "clamp(a, min=b)": max,
}


@pytest.mark.each_back_end
@pytest.mark.parametrize("step", BINARY)
def test_arithmetic_is_pythons_wrapped_to_32_bits(f32, step):
    count = len(AWKWARD)
    inputs = {"a": {"shape": [count, 1], "dtype": "i32"}, "b": {"shape": [count], "dtype": "i32"}}
    arrays = {"a": np.array(AWKWARD)[:, None], "b": np.array(AWKWARD)}
    expected = [[wrapped(BINARY[step](a, b)) for b in AWKWARD] for a in AWKWARD]
    spec = spec_of(inputs, step)
    assert f32.run_spec(spec, arrays)["out"].tolist() == expected
    assert evaluate(graph_of(spec), arrays)["out"].tolist() == expected


@pytest.mark.crossed
@pytest.mark.parametrize("term", ["-x", "x * -1", "x - 2 * x", "~x + 1", "abs(x)", "flip(-x, 0)"])
@pytest.mark.parametrize("extreme", ["max", "min"])
def test_extremes_keep_the_signs_of_their_operands(f32, extreme, term):
    """NVIDIA's compiler can drop them."""
    pair = f"{extreme}imum"
    steps = [f"y = {term}", f"a = {extreme}(y, 1)", f"b = arg{extreme}(y, 1)"]
    steps += [f"c = {pair}({pair}(y[0], y[1]), y[2])", f"d = {pair}(y[0], y[1])", "e = y"]
    spec = spec_of(
        {"x": {"shape": [96, 32], "dtype": "i8"}},
        *steps,
        outputs={**dict.fromkeys("abc"), "d": "i8", "e": "u8"},
    )
    f32.check(spec)


@pytest.mark.no_device
def test_computed_integers_are_fenced_before_an_extreme():
    steps = "max(-i)", "minimum((i * 3)[::2], 0)", "max(i)", "sum(-i)"
    sources = [plan_of(spec_of(INPUTS, step)).dispatches[0].source for step in steps]
    assert ["fence_i32" in source for source in sources] == [True, True, False, False]


@pytest.mark.each_back_end
def test_floats_round_down_exactly_and_give_0_by_zero(f32):
    x = np.float32([-7.5, -6, 0, 1e-3, 6, 7.5, 169, 1000003, 16777215])[:, None]
    y = np.float32([-3, -0.1, 0, 0.1, 3, 13, 49])
    outputs = f32.run({"x": x, "y": y}, "q = x // y", "r = x % y", outputs=["q", "r"])
    with np.errstate(all="ignore"):
        q, r = (np.where(y == 0, 0, it) for it in np.divmod(x.astype(float), y.astype(float)))
    np.testing.assert_array_equal(outputs["q"][abs(q) < 2**22], q[abs(q) < 2**22])
    np.testing.assert_allclose(outputs["r"], r, rtol=1e-6)


def test_comparisons_and_bools_are_logic(f32):
    steps = "a = ~(x > 0) | b", "c = ~b ^ (i > 1) & ~b[0]", "d = ~i", "e = ~maximum(b, i > 2)"
    spec = spec_of(INPUTS, *steps, outputs=list("acde"))
    arrays = {"x": [-1, 1, 1, 0], "i": [0, 1, 2, 3], "b": [0, 1, 0, 1], "q": np.zeros(32)}
    outputs = {name: array.tolist() for name, array in f32.run_spec(spec, arrays).items()}
    assert outputs == {
        "a": [1, 1, 0, 1],
        "c": [1, 0, 0, 1],
        "d": [-1, -2, -3, -4],
        "e": [1, 0, 1, 0],
    }


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("(i << 1) | (x > 0)", 2 * (2**24 + 1) + 1),
        ("i + ((seed << 16) | 1)", 2**24 + 1 + (1001 << 16 | 1)),
        ("i ^ ~(seed << 20)", (2**24 + 1) ^ ~(1001 << 20)),
        ("~cast(i > 0, i32)", -2),
    ],
)
def test_ops_on_bits_lose_none(f32, step, expected):
    keys = {"dynamic": {"seed": [0, 2000]}, "sizes": {"seed": 1001}}
    spec = spec_of({"x": [1], "i": {"shape": [1], "dtype": "i32"}}, step, **keys)
    arrays = {"x": np.ones(1, np.float32), "i": np.int32([2**24 + 1])}
    for outputs in (f32.run_spec(spec, arrays), evaluate(graph_of(spec), arrays)):
        assert (outputs["out"].dtype, outputs["out"].tolist()) == (np.int32, [expected])


@pytest.mark.no_device
@pytest.mark.parametrize(
    "step",
    [
        *("i + 1", "i * n", "i - (2 * n + 1) // 2", "i % 2**4", "i + minimum(n, 3)", "-i", "b + b"),
        *("i > 1", "clamp(i, 0)", "where(x > 0, i, 0)", "where(b, 1, 2)", "sum(i)", "max(b)"),
        *("cumsum(i, 0)", "i[::2]", "i[i]", "concat([i, b])", "arange(n)", "tensor([1, 2])"),
        *("cast(x, u8)", "argmax(x)", "topk(x, 2)[1]", "topk(i, 2)[0]", "pad(i, [1, 1])"),
    ],
)
def test_these_are_integers(step):
    assert graph_of(spec_of(INPUTS, step, **KEYS), "f16").outputs[0].dtype == "i32"


@pytest.mark.no_device
@pytest.mark.parametrize(
    "step",
    [
        *(
            "i / 1",
            "i + 1.0",
            "i * 1e3",
            "i + x",
            "i * p",
            "i * (4 / 2)",
            "i + 2 * n / 2",
            "i ** 2",
        ),
        *("relu(i)", "mean(i)", "i @ i", "i > 0.5", "x > 1", "where(x > 0, 1, 0)", "x // 2", "q"),
        *("(x > 0) & b", "n + 1", "7 // 2", "stack([n, 1])", "arange(4.0)", "tensor([1, 2.0])"),
    ],
)
def test_these_are_floats(step):
    assert graph_of(spec_of(INPUTS, step, **KEYS), "f16").outputs[0].dtype == "f16"


@pytest.mark.parametrize(
    "step",
    [
        "i + minimum(n, 3) + (n & 1) + (n - 9) // 2",
        "x * (n & 6) + (n - 9) % 4",
        "mean(i * 20000000) + var(b)",
        "where(b, 1, 2) + where(b, 1.0, 2.5)",
        "concat([i, x, b])",
        "cast(n, i32) + cast(p * 1.7, i32) + cast(2.9, u8) + i",
        "sum(i * 100000007)",
    ],
)
def test_mixed_types_match_the_reference(form, step):
    form.check(spec_of(INPUTS, step, **KEYS))


@pytest.mark.no_device
@pytest.mark.parametrize("fused", [True, False])
def test_what_follows_from_integers_alone_is_never_stored_as_f16(fused):
    steps = "angle = arange(5000, 5064)[:, None] * 0.37 + i[0]", "a = softmax(angle * angle, 0)"
    spec = spec_of(INPUTS, *steps, "sum(a @ transpose(a), 1) * x[0]")
    assert "f16" not in [b.dtype for b in plan_of(spec, "f16", fused=fused).with_role("temp")][:-1]


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("x & 1", "takes integers and comparisons"),
        ("~x", "takes integers and comparisons"),
        ("x ^ 2", r"a power is written \*\*"),
        ("x * 10 ^ 4", r"a power is written \*\*"),
        ("x * (10 ^ 4)", r"a power is written \*\*"),
        ("i // 0", "division by zero"),
        ("i << 33", "a shift must be from 0 to 32"),
        ("i < 3000000000", "does not fit i32"),
        ("x[x]", "an index must be an integer"),
        ("x[b]", "a mask cannot be an index"),
        ("x[[0, 1]]", r"write tensor\("),
        ("x[:, None][i, i]", "one tensor at most"),
        ("x > 0 and b", "and, or and not"),
        ("cast(x, q4)", "a quantised tensor can only be an input"),
        ("cast(x, int64)", "the widest integer is i32"),
        ("topk(x, 2)", "several results"),
        ("a, c, d = topk(x, 2)", "2 values for 3 names"),
        ("topk(x, 5)[0]", "fewer than 5 values"),
        ("topk(x, 129)[0]", "from 1 to 128"),
        ("arange(n - 1)", "may be empty"),
        ("tensor([[1], [1, 2]])", "equally long"),
    ],
)
def test_what_cannot_be_meant_is_an_error(step, message):
    with pytest.raises(SpecError, match=message):
        spec_of(INPUTS, step, **KEYS)
