"""A Graph as an ONNX model."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper
from peer import NotComparableError
from peer_models import rope_of

from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import viewed
from wgslfuse.graph.ops.patches import Windows
from wgslfuse.graph.ops.quantized import DEQUANTIZE
from wgslfuse.plan.arrays import CODECS
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.quantization import BLOCK_SIZE
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.shapes import nominal_shape

_CONTRIB = "com.microsoft"
_OPSET = 21
_IR_VERSION = 11
_TYPES = {
    dtype: helper.np_dtype_to_tensor_dtype(np.dtype(dtype.numpy))
    for dtype in (DType.F32, DType.F16, DType.I32, DType.U8, DType.BOOL)
}
_CAPITALISED = "add sub mul div pow neg abs sqrt reciprocal exp log sin cos erf tanh sigmoid relu"
_ONE_TO_ONE = {
    **{name: name.capitalize() for name in f"{_CAPITALISED} softplus mish gelu concat".split()},
    "scale": "Mul",
    "maximum": "Max",
    "minimum": "Min",
    "clamp": "Clip",
    "hardswish": "HardSwish",
    "matmul": "MatMul",
}


def _sliding(windows: Windows) -> dict[str, list[int]]:
    down, across = windows
    return {
        "strides": [down.stride, across.stride],
        "dilations": [down.dilation, across.dilation],
        "pads": [down.before, across.before, down.after, across.after],
    }


class Model:
    """All arithmetic is in the case's dtype, as in a model that was exported in it."""

    def __init__(
        self, graph: Graph, dtype: DType, weights: Mapping[Node, Array], accuracy_level: int = 0
    ) -> None:
        """`weights` are the inputs that become constants. `accuracy_level` is MatMulNBits's."""
        self._weights, self._dtype, self._accuracy_level = weights, dtype, accuracy_level
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, Array] = {}
        self.inputs = {f"in{i}": it for i, it in enumerate(graph.inputs) if it.node not in weights}
        if any(
            item.dtype not in (dtype, DType.I32, DType.U8, DType.BOOL)
            for item in self.inputs.values()
        ):
            raise NotComparableError("no translation of pinned inputs")
        names = {item.node: name for name, item in self.inputs.items()}
        names |= {node: self._constant(array) for node, array in weights.items()}
        self._names = names
        self.in_place: dict[str, str] = {}
        """Further outputs, each with the input whose buffer it must be given."""
        self._biases: dict[Node, str] = {}
        self._in_f32: set[Node] = set()
        for node in graph.nodes():
            if node.op_name == "cast" or not self._in_f32.isdisjoint(node.operands):
                self._in_f32.add(node)
            if node.constant is not None:
                names[node] = self._constant(np.array(node.constant, dtype.numpy))
            elif node.op is DEQUANTIZE:
                names[node] = ""  # Only `linear` can read it.
            elif node.op:
                typed = zip(node.operands, node.operand_types, strict=True)
                names[node] = self._translate(node, [self._as(node, *pair) for pair in typed])
        self.outputs = {}
        for output in graph.outputs:
            name = names[output.node]
            if output.dtype is not dtype and output.node not in self._in_f32:
                name = self._add("Cast", name, to=_TYPES[output.dtype])
            self.outputs[name] = output

    def serialized(self) -> bytes:
        caches = {present: self.inputs[past] for present, past in self.in_place.items()}
        inputs, outputs = (
            [
                helper.make_tensor_value_info(n, _TYPES[i.dtype], i.node.shape)
                for n, i in end.items()
            ]
            for end in (self.inputs, self.outputs | caches)
        )
        used, nodes = set(self.outputs), []
        for node in reversed(self._nodes):  # Fused ops leave their spelled-out forms unread.
            if node.output[0] in used:
                nodes.insert(0, node)
                used.update(node.input)
        constants = [numpy_helper.from_array(a, n) for n, a in self._constants.items() if n in used]
        return helper.make_model(
            helper.make_graph(nodes, "case", inputs, outputs, constants),
            opset_imports=[helper.make_opsetid("", _OPSET), helper.make_opsetid(_CONTRIB, 1)],
            ir_version=_IR_VERSION,
        ).SerializeToString()

    def _as(self, reader: Node, node: Node, type: ElementType) -> str:
        if node.constant is not None and reader in self._in_f32:
            return self._constant(np.array(node.constant, np.float32))
        is_widened = node.element is ElementType.I32 and type is ElementType.F32
        name = self._names[node]
        return self._add("Cast", name, to=_TYPES[self._dtype]) if is_widened else name

    def _translate(self, node: Node, operands: list[str]) -> str:
        name, attrs, [x, *_] = node.op_name, node.attrs, operands or [""]
        tensors = [n for n, o in zip(operands, node.operands, strict=True) if o.constant is None]
        match name:
            case "linear" if node.operands[1].op is DEQUANTIZE and node.operands[2].constant == 0:
                return self._quantized_linear(x, *node.operands[1].operands)
            case _ if "" in operands:
                name = f"{name} on quantised values"
            case "tensor":
                return self._constant(
                    np.reshape(attrs["values"], node.shape).astype(self._dtype.numpy)
                )
            case "index_select":
                return self._add("Gather", *operands, **attrs)
            case "cast" if attrs["dtype"] is DType.F32:
                return self._add("Cast", x, to=_TYPES[DType.F32])
            case "concat" if rotated := rope_of(node):
                return self._rope(node, *rotated)
            case "mean" if attrs["axis"] == (2, 3) and len(node.operands[0].shape) == 4:
                return self._reshape(self._add("GlobalAveragePool", x), node.shape)
            case "batch_norm" if len(tensors) == 5:
                _, mean, variance, gain, shift = tensors
                eps = node.operands[-1].constant
                return self._add("BatchNormalization", x, gain, shift, mean, variance, epsilon=eps)
            case "max_pool2d":
                taps = [window.taps for window in attrs["windows"]]
                return self._add("MaxPool", x, kernel_shape=taps, **_sliding(attrs["windows"]))
            case _ if name in _ONE_TO_ONE:
                return self._add(_ONE_TO_ONE[name], *operands, **attrs)
            case "square":
                return self._add("Mul", x, x)
            case "rsqrt":
                return self._add("Reciprocal", self._add("Sqrt", x))
            case "silu":
                return self._add("Mul", x, self._add("Sigmoid", x))
            case "leaky_relu":
                return self._add("LeakyRelu", x, alpha=node.operands[1].constant)
            case "sum" | "mean" | "max" | "min":
                axes, keep = self._constant(np.array(attrs["axis"])), int(attrs["keepdims"])
                return self._add(f"Reduce{name.capitalize()}", x, axes, keepdims=keep)
            case "var" if attrs["correction"] == 0:
                axes = self._constant(np.array(attrs["axis"]))
                centred = self._add("Sub", x, self._add("ReduceMean", x, axes))
                squares = self._add("Mul", centred, centred)
                return self._add("ReduceMean", squares, axes, keepdims=int(attrs["keepdims"]))
            case "attention":
                return self._attention(node, *operands[:3])
            case "softmax" if len(attrs["axis"]) == 1:
                return self._add("Softmax", x, axis=attrs["axis"][0])
            case "log_softmax":  # Spelled out, since LogSoftmax would fall back to the CPU.
                axes = self._constant(np.array(attrs["axis"]))
                shifted = self._add("Sub", x, self._add("ReduceMax", x, axes))
                total = self._add("ReduceSum", self._add("Exp", shifted), axes)
                return self._add("Sub", shifted, self._add("Log", total))
            case "layer_norm" | "rms_norm" if tensors[1:2] == operands[1:2] and all(
                o.constant in (None, 0) for o in node.operands[2:-1]
            ):
                kind = (
                    "LayerNormalization" if name == "layer_norm" else "SimplifiedLayerNormalization"
                )
                return self._add(kind, *tensors, epsilon=node.operands[-1].constant)
            case "matvec" if x in self._constants:
                return self._linear(operands[1], x, node.operands[1].shape, node.shape)
            case "matvec":
                column = self._reshape(operands[1], (*node.operands[1].shape, 1))
                return self._reshape(self._add("MatMul", x, column), node.shape)
            case "linear":
                bias = operands[2:] if node.operands[2].constant != 0 else []
                return self._linear(x, operands[1], node.operands[0].shape, node.shape, *bias)
            case "conv2d":
                sliding = _sliding(attrs["windows"])
                return self._add("Conv", *tensors, group=attrs["groups"], **sliding)
            case "reshape":
                return self._reshape(x, node.shape)
            case "transpose":
                axes = list(range(len(node.shape)))
                axes[attrs["a"]], axes[attrs["b"]] = axes[attrs["b"]], axes[attrs["a"]]
                return self._add("Transpose", x, perm=axes)
            case "permute":
                return self._add("Transpose", x, perm=[a % len(node.shape) for a in attrs["axes"]])
            case "slice":
                return self._reshape(
                    self._slice(x, attrs["key"], node.operands[0].shape), node.shape
                )
            case "stack":
                shape = (*node.shape[: attrs["axis"]], 1, *node.shape[attrs["axis"] + 1 :])
                return self._add("Concat", *(self._reshape(o, shape) for o in operands), **attrs)
        raise NotComparableError(f"no translation of {name}")

    def _linear(
        self, x: str, weight: str, shape: tuple[int, ...], result: tuple[int, ...], *bias: str
    ) -> str:
        """A constant weight is transposed beforehand, as exporters do."""
        if weight not in self._constants:
            rows = self._reshape(x, (-1, shape[-1]))
            return self._reshape(self._add("Gemm", rows, weight, *bias, transB=1), result)
        # With a batch axis, since the optimiser would make a slower Gemm of two axes and a bias.
        rows, transposed = self._reshape(x, (1, -1, shape[-1])), self._constants[weight].T
        sums = self._add("MatMul", rows, self._constant(np.ascontiguousarray(transposed)))
        return self._reshape(self._add("Add", sums, *bias) if bias else sums, result)

    def _quantized_linear(self, x: str, codes: Node, scales: Node) -> str:
        """Its codes are unsigned: four bits with a zero of 8, or eight with one of 128."""
        (count, depth), values = codes.shape, self._weights[codes]
        is_q4 = values.dtype == np.uint8
        packed = CODECS[DType.U4].encode(values) if is_q4 else values.view(np.uint8) ^ 0x80
        blocks = self._constant(packed.reshape(count, depth // BLOCK_SIZE, -1))
        factors = self._constant(self._weights[scales].astype(self._dtype.numpy).reshape(-1))
        attrs = {"K": depth, "N": count, "bits": 4 if is_q4 else 8, "block_size": BLOCK_SIZE}
        attrs["accuracy_level"] = self._accuracy_level
        return self._add("MatMulNBits", x, blocks, factors, domain=_CONTRIB, **attrs)

    def _attention(self, node: Node, q: str, k: str, v: str) -> str:
        """Its ops take queries, and give results, with the heads side by side."""
        _, keys, values, mask, bias, *scale = node.operands
        is_plain = bias.constant == 0 and all(s.constant for s in scale)
        if not is_plain or len(node.shape) not in (3, 4) or keys.shape != values.shape:
            raise NotComparableError("no translation of such an attention")
        batch, heads, length, d = nominal_shape((1, *node.shape)[-4:])
        key_heads, seen, _ = nominal_shape(keys.shape[-3:])
        factor = scale[0].constant if scale else d**-0.5
        attrs = {"domain": _CONTRIB, "num_heads": heads, "scale": factor}
        order = [0, 2, 1, 3] if len(node.shape) == 4 else [1, 0, 2]

        def side_by_side(x: str) -> str:
            return self._reshape(self._add("Transpose", x, perm=order), (batch, length, -1))

        def with_batch(x: str) -> str:
            return self._reshape(x, (batch, key_heads, -1, d))

        def cache_of(old: Node) -> str:
            has_room = not viewed(old).op and viewed(old).shape == (batch, key_heads, seen, d)
            return self._names[viewed(old)] if has_room else with_batch(self._names[old])

        is_appended = all(t.op_name == "concat" and not rope_of(t) for t in (keys, values))
        if node.attrs["causal"] and mask.constant == 1 and (length == seen or is_appended):
            past = ["", ""]
            if length != seen:
                past = [cache_of(t.operands[0]) for t in (keys, values)]
                k, v = (self._names[t.operands[1]] for t in (keys, values))
            lengths = (self._constant(np.array(n, np.int32)) for n in ([seen - 1] * batch, seen))
            operands = *map(side_by_side, (q, k, v)), *past, *lengths
            joined = self._add("GroupQueryAttention", *operands, kv_num_heads=key_heads, **attrs)
            self._nodes[-1].output.extend(present := [f"{joined}_keys", f"{joined}_values"])
            # Only a cache that is written in place allows graph capture.
            if self.inputs.keys() >= set(past):
                self.in_place |= dict(zip(present, past, strict=True))
        elif not node.attrs["causal"] and heads == key_heads:
            masking = (
                [] if mask.constant == 1 else ["", "", self._as_bias(mask, batch, length, seen)]
            )
            k, v = map(
                with_batch if len(node.shape) == 3 or length != seen else side_by_side, (k, v)
            )
            joined = self._add("MultiHeadAttention", side_by_side(q), k, v, *masking, **attrs)
        else:
            raise NotComparableError("no translation of such an attention")
        by_token = self._reshape(joined, (batch, length, heads, d)[-len(node.shape) :])
        return self._add("Transpose", by_token, perm=order)

    def _as_bias(self, mask: Node, batch: int, queries: int, keys: int) -> str:
        """Once for all the layers that read views of one mask."""
        if (source := viewed(mask)) not in self._biases:
            one, low = (self._constant(np.array(n, self._dtype.numpy)) for n in (1, 1e4))
            live = self._add("Cast", self._names[source], to=_TYPES[self._dtype])
            bias = self._reshape(self._add("Mul", self._add("Sub", live, one), low), mask.shape)
            shape = self._constant(np.array([batch, 1, queries, keys], np.int64))
            self._biases[source] = self._add("Expand", bias, shape)
        return self._biases[source]

    def _rope(self, node: Node, x: Node, cos: Node, sin: Node) -> str:
        positions = self._constant(np.arange(node.shape[-2])[None])
        heads = self._reshape(self._names[x], (1, *node.shape))
        tables = self._names[cos], self._names[sin]
        turned = self._add("RotaryEmbedding", heads, positions, *tables, domain=_CONTRIB)
        return self._reshape(turned, node.shape)

    def _slice(self, x: str, key: Sequence[int | range | None], shape: tuple[int, ...]) -> str:
        picks = [range(p, p + 1) if isinstance(p, int) else p for p in key if p is not None]
        cut = [(p.start, p.stop, i, p.step) for i, p in enumerate(picks) if len(p) < shape[i]]
        return self._add("Slice", x, *map(self._constant, np.array(cut).T)) if cut else x

    def _reshape(self, x: str, shape: tuple[int, ...]) -> str:
        return self._add("Reshape", x, self._constant(np.array(shape, np.int64)))

    def _add(self, kind: str, *operands: str, **attrs: object) -> str:
        name = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, operands, [name], **attrs))
        return name

    def _constant(self, array: Array) -> str:
        self._constants[name := f"c{len(self._constants)}"] = array
        return name
