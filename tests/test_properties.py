"""Random graphs on awkward shapes: fused and unfused must both match the reference."""

import math
import os

from hypothesis import given, settings
from hypothesis import strategies as st
from support import graph_of, spec_of

EXAMPLES = int(os.environ.get("WGSLFUSE_TEST_EXAMPLES", "40"))
EXTENTS = [1, 2, 3, 4, 8, 12, 16, 33, 64, 255, 257, 4097]
MOST_ELEMENTS = 150_000

# Smooth and well conditioned, so that any error past the tolerance is a fault and not rounding.
UNARY = ["tanh({})", "sigmoid({})", "gelu({})", "sin({})", "-{}", "{} * 0.5 + 1", "abs({})"]
BINARY = ["{} + {}", "{} * tanh({})", "maximum({}, {})", "{} - 0.25 * sigmoid({})"]
REDUCTIONS = ["mean(abs({}), {})", "max({}, {})", "min({}, {})", "logsumexp({}, {})"]


@st.composite
def shapes(draw):
    shape = []
    for _ in range(draw(st.integers(1, 4))):
        fitting = [extent for extent in EXTENTS if extent * math.prod(shape) <= MOST_ELEMENTS]
        shape.append(draw(st.sampled_from(fitting)))
    return draw(st.permutations(shape))


class Drawing:
    """A spec under construction. Each method draws one step on the value `name`."""

    def __init__(self, draw):
        self.draw = draw
        self.inputs = {"x": draw(shapes())}
        self.shapes = dict(self.inputs)
        self.steps = []

    def pick(self, choices):
        return self.draw(st.sampled_from(list(choices)))

    def new_input(self, shape):
        name = f"in{len(self.inputs)}"
        self.inputs[name] = list(shape)
        return name

    def axes(self, shape):
        return self.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))

    def unary(self, name, shape):
        return self.pick(UNARY).format(name)

    def with_an_input(self, name, shape):
        tail = shape[self.draw(st.integers(0, len(shape))) :]
        other = self.new_input(self.pick([extent, extent, 1]) for extent in tail)
        return self.pick(BINARY).format(name, other)

    def with_a_value(self, name, shape):
        def fits(other):
            pairs = zip(shape[::-1], other[::-1], strict=False)
            return len(other) <= len(shape) and all(b in (1, a) for a, b in pairs)

        return self.pick(BINARY).format(
            name, self.pick(k for k, s in self.shapes.items() if fits(s))
        )

    def reduction(self, name, shape):
        return self.pick(REDUCTIONS).format(name, f"{self.axes(shape)}, {self.pick([True, False])}")

    def statistic(self, name, shape):
        axes = self.axes(shape)
        statistic = self.pick([f"var({name}, {axes}, true, 0)", f"sum(abs({name}), {axes}, true)"])
        return f"{name} * rsqrt(1 + {statistic})"

    def row_op(self, name, shape):
        axis, weight = self.pick(range(len(shape))), self.new_input(shape[-1:])
        return self.pick(
            [
                f"softmax(tanh({name}), {axis})",
                f"log_softmax({name}, {axis})",
                f"layer_norm({name}, {weight}, 1, eps=0.1)",
                f"rms_norm({name}, {weight}, eps=0.1)",
            ]
        )

    def matvec(self, name, shape):
        matrix = self.new_input([self.pick([1, 3, 8]), shape[-1]])
        return f"matvec(abs({matrix}), sigmoid({name})) / {shape[-1]}"

    def matmul(self, name, shape):
        extent = self.pick(e for e in EXTENTS if e * math.prod(shape) <= 8 * MOST_ELEMENTS)
        if self.pick([True, False]):
            batch = [self.pick([n, 1]) for n in shape[self.pick([0, 1, 9]) : -2]]
            other = self.new_input([*batch, shape[-1], extent])
            return f"sigmoid({name}) @ abs({other}) / {shape[-1]}"
        depth = shape[-2:][0]
        return f"abs({self.new_input([extent, depth])}) @ sigmoid({name}) / {depth}"

    def linear(self, name, shape):
        out = self.pick(e for e in EXTENTS if e * math.prod(shape) <= 8 * MOST_ELEMENTS)
        weight, bias = self.new_input([out, shape[-1]]), self.new_input([out])
        return f"linear(abs({name}), abs({weight}), abs({bias})) / {shape[-1]}"

    def conv2d(self, name, shape):
        *_, channels, height, width = (1, 1, *shape)
        groups = self.pick([1, channels])
        taps, dilation = [self.pick([1, 2, 3]) for _ in "hw"], self.pick([1, 1, 2])
        padding = [
            max(self.pick([0, 1, 2]), (count - 1) * dilation + 1 - extent)
            for count, extent in zip(taps, (height, width), strict=True)
        ]
        out = groups * self.pick([1, 2, 9])
        weight = self.new_input([out, channels // groups, *taps])
        images = f"reshape(abs({name}), [-1, {channels}, {height}, {width}])"
        options = f"{self.pick([1, 1, 2, [1, 3]])}, {padding}, {dilation}, {groups}"
        return f"conv2d({images}, abs({weight}), 1, {options}) / {channels // groups * 9}"

    def permute(self, name, shape):
        return f"permute({name}, {self.draw(st.permutations(range(len(shape))))})"

    def reshape(self, name, shape):
        return f"reshape({name}, {self.pick([[-1], list(shape[::-1]), [-1, shape[0]]])})"

    def slice(self, name, shape):
        def part(extent):
            start = self.pick([0, 1, extent // 2]) % extent
            return self.pick(
                [":", f"{start}:", f"{start}::{self.pick([2, 3])}", f":{start + 1}", start]
            )

        return f"{name}[{', '.join(str(part(extent)) for extent in shape)}, None]"

    def concat(self, name, shape):
        axis = self.pick(range(len(shape)))
        other = self.new_input([*shape[:axis], self.pick([1, 3, 8]), *shape[axis + 1 :]])
        return f"concat([{self.pick([f'{name}, {other}', f'{other}, {name}, {other}'])}], {axis})"

    def add_step(self):
        name = self.pick([list(self.shapes)[-1]] * 4 + list(self.shapes))
        shape = self.shapes[name]
        kinds = [self.unary, self.with_an_input, self.with_a_value]
        if 0 < len(shape) < 6 and math.prod(shape) <= MOST_ELEMENTS:
            kinds += [self.reduction, self.statistic, self.row_op] * 2
            kinds += [self.matmul, self.linear, self.conv2d]
            kinds += [self.matvec, self.permute, self.reshape, self.slice, self.concat]
        result = f"v{len(self.steps)}"
        self.steps.append(f"{result} = {self.pick(kinds)(name, shape)}")
        self.shapes[result] = graph_of(spec_of(self.inputs, *self.steps)).outputs[0].node.shape


@st.composite
def specs(draw):
    drawing = Drawing(draw)
    for _ in range(draw(st.integers(1, 6))):
        drawing.add_step()
    *earlier, last = drawing.shapes
    extra = draw(st.lists(st.sampled_from(earlier), max_size=2, unique=True))
    return drawing.inputs, drawing.steps, [last, *extra]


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


@settings(max_examples=EXAMPLES)
@given(specs())
def test_random_graphs_match_the_reference(form, drawn):
    inputs, steps, outputs = drawn
    form.check(spec_of(inputs, *steps, outputs=outputs))
