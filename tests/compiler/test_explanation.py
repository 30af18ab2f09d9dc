"""How `explain` words each reason. Other tests assert only a reason's code."""

import pytest

from tests.helpers.harness import program_of, spec_of
from wgslfuse.compiler.explanation import explain

pytestmark = pytest.mark.no_device

INPUTS = {
    **{"a": [20, 20], "wide": [20, 500], "big": [512, 256], "long": [2, 100_000]},
    **{"deep": [9, 1100], "odd": [33, 40001], "runs": [999, 600, 7]},
    **{**{f"x{i}": [20] for i in range(8)}},
}
SEVEN = " + ".join(f"x{i}" for i in range(7))
WORDING = {
    f"{SEVEN} + x7": "its reader would need more than the 8 buffers that a kernel can bind",
    "; ".join(["rms_norm"] * 17): "its kernel is at its limit of stages, which is 16",
    "softmax(a) @ a": (
        "it comes from a reduction, and many workgroups of its reader need each element"
    ),
    "(a @ a) * (a @ transpose(a))": (
        "it comes from a matmul, and meets a result that needs a different kernel"
    ),
    "gelu(a) @ wide": "it is costly, and fusing would redo it 4 times",
    "matvec(big, gelu(big[0]))": "it is costly, and fusing would redo it 512 times",
    "gelu; " * 8 + "_ + transpose(_)": "it is costly, and fusing would redo it for each view of it",
    "; ".join(["reshape(transpose(_), [16, 25])"] * 10): (
        "one more view of it would make addresses too costly"
    ),
    f"s = {SEVEN}; y = s * 2; z = s * 3": "its readers need more than 8 buffers between them",
    "s = a @ a; y = relu(s); z = s + softmax(a, 0)": (
        "it is costly, and one of its readers waits for other kernels"
    ),
    "softmax(a @ a)": (
        "it comes from a matmul, and is then reduced, repeated or read in another order"
    ),
    "deep @ transpose(deep)": "sums this long are split over workgroups, which cannot meet",
    "sum(long, 1)": "rows this long are split over workgroups, which cannot meet",
    "sum(runs, [0, 2])": "its rows are many short runs, which are first reduced across",
    "sum(softmax(a), 0)": "it comes from one reduction and goes into another, over different rows",
    "softmax(odd, 0)": (
        "rows share words of packed f16, which a pointwise kernel can write without atomics"
    ),
    "sum(a, 1)[:, None] + wide": (
        "it comes from a reduction, and other workgroups than its own need it"
    ),
    "flip(softmax(a), 0)": (
        "it comes from a reduction, and is then read in another order than by its rows"
    ),
    "transpose(a @ a)": "it reads what that one stores",
    "y = sum(a, 0); z = sum(a, 1)": "they do not reduce the same rows",
    "y = a @ a; z = a @ wide": "each matmul takes its own kernel",
    "y = sum(a, 0); z = -big": "its result does not follow that one's rows",
    "y = sum(a, 0); z = -x0": "they read nothing in common",
    f"y = {SEVEN}; z = -x7": "together they would need more than 8 buffers",
}


@pytest.mark.parametrize("steps", WORDING, ids=range(len(WORDING)))
def test_wording(steps):
    outputs = {"outputs": ["y", "z"]} if "z = " in steps else {}
    kernels = explain(program_of(spec_of(INPUTS, *steps.split("; "), **outputs), "f16"))
    cuts = [cut.partition(": ")[2] for kernel in kernels for cut in kernel.cuts]
    assert WORDING[steps] in [*cuts, *(kernel.apart for kernel in kernels)]


SLOW = {
    "transpose(big)": ["big is read across its memory, an element at a time"],
    "runs[..., 1:]": [
        "runs is read an element at a time, since its lines are not whole 16-byte words"
    ],
    "gather(big, 1, argmax(big, 1, true) + arange(256))": [
        "big is read an element at a time, each at its own index"
    ],
    "softmax(long[:, :20000])": ["long is read up to 2 times, as a row does not fit in registers"],
    "softmax(odd[:, :999], 0)": [
        "odd is read an element at a time, since its lines are not whole 16-byte words",
        "out is written with two atomics for each element, since threads share its u32s",
    ],
    "softmax(big)": [],
    "odd[:, 1:] - odd[:, :-1]": [],
}


@pytest.mark.parametrize("steps", SLOW)
def test_slow_accesses_are_named(steps):
    assert explain(program_of(spec_of(INPUTS, steps), "f16"))[-1].slow == SLOW[steps]


def test_a_slow_access_to_a_small_tensor_is_not_worth_naming():
    [kernel] = explain(program_of(spec_of(INPUTS, "runs + x0[:7]"), "f32"))
    assert "_gather" in kernel.wgsl and kernel.slow == []


def test_a_cut_is_named_after_its_value():
    first, _ = explain(program_of(spec_of({"x": [4]}, "h = exp(x)", "neg"), fused=False))
    assert first.cuts == ["h: the unfused plan stores the result of every op"]


@pytest.mark.parametrize(
    ("steps", "credited"),
    [
        ("linear(x, w); log_softmax; linear(_, w)", [["linear"], ["log_softmax"], ["linear"]]),
        (
            "linear(x, w); relu(_) @ w; softmax(_) + transpose(w)",
            [["linear", "relu"], ["matmul"], ["softmax", "transpose", "add"]],
        ),
        (
            "a = softmax(x + transpose(w)); linear(a, w)",
            [["transpose", "add", "softmax"], ["linear"]],
        ),
        (
            "linear(x[0], w); _ + x[:, :1]; softmax(_, 0)",
            [["slice", "linear"], ["slice", "add", "softmax"]],
        ),
    ],
)
def test_a_primitive_that_kernels_share_is_credited_to_the_op_it_serves(steps, credited):
    program = program_of(spec_of({"x": [64, 64], "w": [64, 64]}, *steps.split("; ")))
    assert [kernel.ops for kernel in explain(program)] == credited
