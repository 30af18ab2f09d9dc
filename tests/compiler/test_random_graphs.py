"""Random graphs on awkward shapes: fused and unfused must both match the reference."""

import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.harness import program_of, reason_codes, spec_of
from tests.helpers.random_specs import EXAMPLES, MAX_ELEMENTS, Drawing, shapes
from wgslfuse.compiler.kernels import pointwise
from wgslfuse.compiler.kernels.matmul import thin
from wgslfuse.compiler.kernels.reduce import splits, unrolled

pytestmark = [
    pytest.mark.slow,
    pytest.mark.products,
    pytest.mark.filterwarnings("ignore::wgslfuse.SpecWarning"),  # Some drawn steps go unused.
]

THRESHOLDS = [
    (splits, "LARGE"),
    (unrolled, "MANY_ELEMENTS"),
    (thin, "LARGE_MATRIX"),
    (thin, "DEEP"),
    (pointwise.inputs, "LONG_LINE"),
    (pointwise.settings, "LARGE_WORDS"),
]
"""The sizes below which a schedule does not pay, and which no drawn shape would reach."""


@st.composite
def specs(draw):
    return Drawing(draw, draw(shapes())).with_steps().spec()


@st.composite
def dynamic_specs(draw):
    """Some of the first input's extents vary, up to the drawn shape. Also gives values to try."""
    shape = draw(shapes())
    axes = draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, max_size=2, unique=True))
    largest = {}
    for name, axis in zip("nm", axes, strict=False):
        times = draw(st.sampled_from([k for k in (1, 1, 2, 4, 8) if k <= shape[axis]]))
        largest[name] = max(2, shape[axis] // times)
        shape[axis] = f"{times} * {name}"

    def values():
        return {name: draw(st.integers(1, top) | st.just(top)) for name, top in largest.items()}

    sizes = {"built": values(), "largest": largest}
    drawing = Drawing(draw, shape, sizes=sizes, dynamic=list(largest))
    return drawing.with_steps().spec(), [dict.fromkeys(largest, 1), values(), largest]


@st.composite
def contractions(draw):
    """One matmul or convolution on signed data, where a misplaced element cannot hide."""

    def pick(*choices):
        return draw(st.sampled_from(choices))

    if pick(True, False):
        m, n, k = (pick(1, 3, 4, 5, 8, 20, 33, 64, 130, 257) for _ in "mnk")
        batch = [pick(1, 2, 3) for _ in range(pick(0, 1, 2))]
        inputs, operands = {}, []
        for name, shape in (("a", [m, k]), ("b", [k, n])):
            flipped = pick(True, False)
            inputs[name] = [pick(extent, 1) for extent in batch] + shape[:: -1 if flipped else 1]
            operands.append(f"transpose({name})" if flipped else name)
        return inputs, " @ ".join(operands) + " + 1"
    groups, taps = pick(1, 1, 2, 5), [pick(1, 2, 3, 5, 9) for _ in "hw"]
    dilation, stride = ([pick(1, 1, 1, 2, 3) for _ in "hw"] for _ in range(2))
    padding = [pick(0, 1, 1, 2, 4) for _ in range(4)]
    image = [
        max(pick(1, 4, 7, 8, 16, 19), (taps[i] - 1) * dilation[i] + 1 - sum(padding[i::2]))
        for i in (0, 1)
    ]
    channels = pick(1, 1, 3, 8)
    inputs = {
        "x": [pick(1, 3), groups * channels, *image],
        "w": [groups * pick(1, 1, 2, 4, 5, 24), channels, *taps],
    }
    return inputs, f"conv2d({pick('x', 'x + 1')}, w, 1, {stride}, {padding}, {dilation}, {groups})"


@settings(max_examples=EXAMPLES // 2)
@given(contractions(), st.integers(0, 100))
def test_random_contractions_match_the_reference_under_any_settings(form, drawn, choice):
    program = form.check(spec_of(*drawn), [True])
    writer = program.writers[0]
    other = writer.write(writer.candidates[choice % len(writer.candidates)])
    form.check_program(program.with_kernel(0, other))


RAGGED = [3, 5, 7, 12, 13, 33, 40, 77, 259, 1001, 9001]
IN_WORDS = [8, 24, 40, 72, 136]
IN_BLOCKS, STRIDED = "turns a square block", "strided along the row"
MEMORY_BOUND = {
    "softmax(x)": "pairs of elements",
    "layer_norm(x, eps=0.1)": "whole words, coalesced along the row; stored by way of workgroup",
    "rms_norm(transpose(x), eps=0.1)": "across rows; stored by way of workgroup",
    "logsumexp(x, -1)": "cut from whole words",
    "x * rsqrt(1 + var(x, [0, -1], true, 0))": "short-runs",
    "var(permute(x, [2, 1, 0]), 1, false, 0)": "pointwise, .* in tiles",
    "min(sum(square(x[..., None] - x[0, 0, :3]), -1), -1)": "^reduce: [^|]*$",
    "x[..., 1:] - 0.5 * x[..., :-1]": "lie in one line",
    "x[:, 1:, 1:] - 4 * x[:, :-1, :-1]": "for a stencil",
    "transpose(x) + 1": IN_BLOCKS,
    "logsumexp(x, 1)": STRIDED,
    "softmax(permute(x, [2, 0, 1]))": "along the row; stored by way of workgroup",
    "cumsum(abs(x), -1)": "unstage",
    "cumsum(abs(x), 1)": "{ return; }",
    "avg_pool2d(abs(x), [3, 9], 1, [1, 4])": "taps at a time",
    "linear(abs(x[0, :3]), abs(flatten(x, 0, 1)))": r"share their loads, .*partials\[start",
}
"""Each step, and a mark of the schedule that it must reach at some shape."""


@st.composite
def ragged_shapes(draw, extents):
    shape = []
    for _ in range(3):
        most = MAX_ELEMENTS // math.prod(shape) // extents[0] ** (2 - len(shape))
        shape.insert(0, draw(st.sampled_from([extent for extent in extents if extent <= most])))
    return shape


@pytest.mark.crossed
@pytest.mark.parametrize("step", MEMORY_BOUND)
def test_random_ragged_shapes_reach_each_schedule_and_match_the_reference(form, monkeypatch, step):
    mark = MEMORY_BOUND[step]
    for module, threshold in THRESHOLDS if mark != STRIDED else ():  # That is for small tensors.
        monkeypatch.setattr(module, threshold, 0)

    def reaches(shape):
        program = program_of(spec_of({"x": shape}, step), "f16")
        texts = ["|".join(kernel.schedule for kernel in program.kernels), *reason_codes(program)]
        texts.append(texts[0] + program.kernels[-1].dispatch.source)
        return any(re.search(mark, text, re.DOTALL) for text in texts)

    extents = IN_WORDS if mark == IN_BLOCKS else RAGGED

    @settings(max_examples=EXAMPLES // 8)
    @given(ragged_shapes(extents).filter(reaches), st.integers(0, 100))
    def check(shape, choice):
        program = form.check(spec_of({"x": shape}, step), [True])
        writer = program.writers[0]
        other = writer.write(writer.candidates[choice % len(writer.candidates)])
        form.check_program(program.with_kernel(0, other))

    check()  # Hypothesis fails it if no shape passes the filter.


@settings(max_examples=EXAMPLES)
@given(specs())
def test_random_graphs_match_the_reference(form, spec):
    form.check(spec)


@settings(max_examples=EXAMPLES // 3)
@given(dynamic_specs(), st.booleans())
def test_one_build_of_a_random_graph_serves_every_size(form, drawn, unfused):
    spec, tried = drawn
    program = program_of(spec, form.dtype, form.target, not unfused)
    for values in tried:
        form.check_at(spec, program, **values)
