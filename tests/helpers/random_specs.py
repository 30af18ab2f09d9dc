"""Draws random specs, a step at a time."""

import math
import os

from hypothesis import strategies as st

from tests.helpers.harness import graph_of, spec_of
from wgslfuse.symbolic.dynamic import is_dynamic, lower_bound, upper_bound

EXAMPLES = int(os.environ.get("WGSLFUSE_TEST_EXAMPLES", "40"))
EXTENTS = [1, 2, 3, 4, 8, 12, 16, 33, 64, 255, 257, 4097]
MAX_ELEMENTS = 150_000

# Smooth and well conditioned, so that any error past the tolerance is a fault and not rounding.
UNARY = ["tanh({})", "sigmoid({})", "gelu({})", "sin({})", "-{}", "{} * 0.5 + 1", "abs({})"]
BINARY = ["{} + {}", "{} * tanh({})", "maximum({}, {})", "{} - 0.25 * sigmoid({})"]
ON_INTEGERS = ["{0}", "{0} - 7", "{0} // -3", "{0} % 5 << 2", "{0} ^ 21", "~{0}", "({0} > 3) * 9"]
REDUCTIONS = ["mean(abs({}), {})", "max({}, {})", "min({}, {})", "logsumexp({}, {})"]


@st.composite
def shapes(draw):
    shape = []
    for _ in range(draw(st.integers(1, 4))):
        fitting = [extent for extent in EXTENTS if extent * math.prod(shape) <= MAX_ELEMENTS]
        shape.append(draw(st.sampled_from(fitting)))
    return draw(st.permutations(shape))


class Drawing:
    """A spec under construction. Each method draws one step on the value `name`."""

    def __init__(self, draw, shape, **keys):
        self.draw = draw
        self.keys = keys
        self.inputs = {"x": shape}
        self.steps = []
        self.shapes = {"x": self.shape_after("x")}

    def spec(self):
        *earlier, last = self.shapes
        extra = self.draw(st.lists(st.sampled_from(earlier), max_size=2, unique=True))
        return spec_of(self.inputs, *self.steps, outputs=[last, *extra], **self.keys)

    def shape_after(self, *steps):
        return graph_of(spec_of(self.inputs, *steps, **self.keys)).outputs[0].node.shape

    def pick(self, choices):
        return self.draw(st.sampled_from(list(choices)))

    def new_input(self, shape, **keys):
        name = f"in{len(self.inputs)}"
        self.inputs[name] = {"shape": list(map(str, shape)), **keys}
        return name

    def axes(self, shape):
        return self.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))

    def unary(self, name, shape):
        return self.pick(UNARY).format(name)

    def with_an_input(self, name, shape):
        tail = shape[self.draw(st.integers(0, len(shape))) :]
        other = self.new_input(self.pick([extent, extent, 1]) for extent in tail)
        return self.pick(BINARY).format(name, other)

    def with_another_type(self, name, shape):
        tail = shape[self.draw(st.integers(0, len(shape))) :]
        has_blocks = bool(tail) and tail[-1] % 32 == 0
        dtype = self.pick(["bf16", "i32", "u8", "i8", "bool", "u4", *["q4", "q8"] * 2 * has_blocks])
        other = self.new_input(tail, dtype=dtype)
        if dtype not in ("bf16", "q4", "q8"):
            other = f"({self.pick(ON_INTEGERS).format(other)}) / 64"
        return self.pick(BINARY).format(name, other)

    def look_up(self, name, shape):
        axis = self.pick(range(len(shape)))
        reach = {
            "dtype": "i32",
            "range": [-upper_bound(shape[axis]) - 1, upper_bound(shape[axis]) + 1],
        }
        if self.pick([True, False]):
            index = self.new_input(
                [*shape[:axis], self.pick([1, 3, 8]), *shape[axis + 1 :]], **reach
            )
            return f"gather({name}, {axis}, {index})"
        return f"{name}[{':, ' * axis}{self.new_input(self.pick([[], [5], [2, 4]]), **reach)}]"

    def search(self, name, shape):
        """What is found is looked up again, so that a near tie moves no later step."""
        axis, k = self.pick(range(len(shape))), min(self.pick([1, 3, 40]), lower_bound(shape[-1]))
        return self.pick(
            [
                f"gather({name}, {axis}, {self.pick(['argmax', 'argmin'])}({name}, {axis}, true))",
                f"gather({name}, -1, topk({name}, {k})[1])",
                f"topk({name}, {k})[0]",
            ]
        )

    def cumsum(self, name, shape):
        axis = self.pick(range(len(shape)))
        return f"cumsum(abs({name}), {axis}) / ({shape[axis]})"

    def pad(self, name, shape):
        mode = self.pick(["constant", "constant, 0.5", "reflect", "replicate"])
        most = [lower_bound(extent) - 1 if mode == "reflect" else 9 for extent in shape[:-3:-1]]
        amounts = [min(self.pick([0, 1, 2, 8]), limit) for limit in most for _ in "ab"]
        return f"pad({name}, {amounts}, {mode})"

    def rearranged(self, name, shape):
        axis = self.pick(range(len(shape)))
        steps = [f"flip({name}, {axis})", f"flatten({name}, {axis})", f"squeeze({name})"]
        steps += [
            f"{name} + arange({shape[-1]}) % 3",
            f"expand(unsqueeze({name}, 0), [2{', -1' * len(shape)}])",
        ]
        steps += [f"tril({name}, 1)", f"triu({name})"] * (len(shape) > 1)
        return self.pick(steps + [f"chunk({name}, 3, {axis})[-1]"] * (not is_dynamic(shape[axis])))

    def on_images(self, name, shape):
        *_, channels, height, width = (1, 1, *shape)
        images = f"reshape({name}, [-1, {channels}, {height}, {width}])"
        kernel = [min(self.pick([1, 2, 3]), extent) for extent in (height, width)]
        window = f"{kernel}, {self.pick([1, 2])}, {[self.pick([0, taps // 2]) for taps in kernel]}"
        size = self.pick(["scale_factor=2", "[3, 8]", "[5, 1]"])
        steps = [
            f"max_pool2d({images}, {window}, 1, {self.pick([True, False])})",
            f"avg_pool2d(abs({images}), {window}, {self.pick([True, False])}, false)",
            f"interpolate({images}, {size})",
            f"interpolate(abs({images}), {size}, mode=bilinear)",
            f"group_norm({images}, {self.pick([1, channels])}, 1, 1, 0.1)",
            f"batch_norm({images}, {{0}}, abs({{0}}), eps=0.1)",
            f"conv1d(abs({images})[:, :, 0], expand(abs({{0}})[:, None], [2, -1, 3]), padding=1)",
        ]
        step = self.pick(steps)
        return step.format(self.new_input([channels])) if "{0}" in step else step

    def through_state(self, name, shape):
        """Writes the value into a larger tensor, and mixes what was there with what is."""
        state, rows = f"s{len(self.steps)}", f"1:{shape[0]} + 1"
        extents = [upper_bound(shape[0]) + 2, *shape[1:]]
        self.keys = {**self.keys, "state": {**self.keys.get("state", {}), state: extents}}
        self.steps += [f"old = {state}[:{shape[0]}] * 0.5", f"{state}[{rows}] = {name}"]
        return f"{state}[{rows}] * tanh(old)"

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
                f"log_softmax({name}, {axis}) - 1",  # Alone, it can be exactly 0, or sum to that.
                f"layer_norm({name}, {weight}, 1, eps=0.1)",
                f"rms_norm({name}, {weight}, eps=0.1)",
            ]
        )

    def permuted_row_op(self, name, shape):
        order = self.draw(st.permutations(range(len(shape))))
        back = [order.index(axis) for axis in range(len(shape))]
        moved = self.row_op(f"permute({name}, {order})", [shape[axis] for axis in order])
        there = f"permute({self.row_op(name, shape)}, {order})"
        return self.pick([moved, there, f"tanh({name}) + permute({moved}, {back})"])

    def nested_reduction(self, name, shape):
        gaps = f"{name}[..., None] - {self.new_input([self.pick([2, 3, 9])])}"
        return self.pick(REDUCTIONS).format(f"sum(square({gaps}), -1)", self.axes(shape))

    def matvec(self, name, shape):
        matrix = self.new_input([self.pick([1, 3, 8]), shape[-1]])
        return f"matvec(abs({matrix}), sigmoid({name})) / ({shape[-1]})"

    def matmul(self, name, shape):
        extent = self.pick(
            e for e in EXTENTS if e * upper_bound(math.prod(shape)) <= 8 * MAX_ELEMENTS
        )
        if self.pick([True, False]):
            batch = [self.pick([n, 1]) for n in shape[self.pick([0, 1, 9]) : -2]]
            other = self.new_input([*batch, shape[-1], extent])
            return f"sigmoid({name}) @ abs({other}) / ({shape[-1]})"
        depth = shape[-2:][0]
        return f"abs({self.new_input([extent, depth])}) @ sigmoid({name}) / ({depth})"

    def linear(self, name, shape):
        out = self.pick(e for e in EXTENTS if e * upper_bound(math.prod(shape)) <= 8 * MAX_ELEMENTS)
        weight, bias = self.new_input([out, shape[-1]]), self.new_input([out])
        return f"linear(abs({name}), abs({weight}), abs({bias})) / ({shape[-1]})"

    def attention(self, name, shape):
        *batch, heads, queries, depth = (1, 1, *shape)[-max(len(shape), 3) :]
        keys, shared = self.pick([1, 3, 12, 70]), self.pick([1, heads])
        k, v = (
            self.new_input([*batch, shared, keys, size]) for size in (depth, self.pick([1, 5, 16]))
        )
        q = f"tanh({name})"
        option = self.pick(["", ", causal=true", f", bias={self.new_input([queries, keys])}"])
        spelled = f"softmax({q} @ transpose({k}) * 0.25) @ abs({v})"
        return self.pick([f"attention({q}, {k}, abs({v}){option}) + 1", spelled])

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
        extents = self.pick([[-1], shape[::-1], [-1, shape[0]]])
        return f"reshape({name}, [{', '.join(map(str, extents))}])"

    def slice(self, name, shape):
        def part(extent):
            if is_dynamic(extent):
                return self.pick([":", ":", "::2", 0, -1, f"{lower_bound(extent) - 1}:"])
            start = self.pick([0, 1, extent // 2]) % extent
            return self.pick(
                [":", f"{start}:", f"{start}::{self.pick([2, 3])}", f":{start + 1}", start]
            )

        return f"{name}[{', '.join(str(part(extent)) for extent in shape)}, None]"

    def concat(self, name, shape):
        axis = self.pick(range(len(shape)))
        extent = self.pick([1, 3, 8, *filter(is_dynamic, shape[axis : axis + 1])])
        other = self.new_input([*shape[:axis], extent, *shape[axis + 1 :]])
        return f"concat([{self.pick([f'{name}, {other}', f'{other}, {name}, {other}'])}], {axis})"

    def with_steps(self):
        for _ in range(self.draw(st.integers(1, 6))):
            self.add_step()
        return self

    def add_step(self):
        name = self.pick([list(self.shapes)[-1]] * 4 + list(self.shapes))
        shape = self.shapes[name]
        kinds = [self.unary, self.with_an_input, self.with_a_value, self.with_another_type]
        if 0 < len(shape) < 6 and upper_bound(math.prod(shape)) <= MAX_ELEMENTS:
            kinds += [self.reduction, self.statistic, self.row_op] * 2
            kinds += [self.permuted_row_op, self.nested_reduction]
            kinds += [self.matmul, self.linear] + [self.conv2d] * (not is_dynamic(*shape[-3:]))
            is_small = upper_bound(math.prod(shape)) <= MAX_ELEMENTS // 70
            kinds += [self.attention] * (is_small and len(shape) > 1)
            kinds += [self.matvec, self.permute, self.reshape, self.slice, self.concat]
            kinds += [self.look_up, self.search, self.cumsum, self.pad, self.rearranged]
            kinds += [self.on_images] * 2 * (not is_dynamic(*shape[-3:]))
            kinds += [self.through_state] * (not is_dynamic(*shape[1:]))
        result, value = f"v{len(self.steps)}", self.pick(kinds)(name, shape)
        self.steps.append(f"{result} = {value}")
        self.shapes[result] = self.shape_after(*self.steps)
