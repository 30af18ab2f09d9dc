"""A quantised tensor: two inputs, and the arithmetic that fuses into whatever reads them."""

from dataclasses import replace

import numpy as np

from wgslfuse.graph.formulas import exact, infix
from wgslfuse.graph.graph import Input, Range
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Build, Composite, Elementwise, viewed
from wgslfuse.graph.params import Param
from wgslfuse.graph.promotion import Promotion
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.quantization import (
    BLOCK_SIZE,
    SCALES_DTYPE,
    SCHEMES,
    codes_dtype,
    dequantize,
    scales_name,
    scales_shape,
)
from wgslfuse.symbolic.shapes import Shape

CENTRED = Elementwise(
    "centred",
    (Param("x"),),
    "a code less its zero, as a float",
    lambda x, zero: x - zero,
    lambda node: exact(infix(f"{{convert}}({{x}}) - {node.attrs['zero']}.0")),
    promotion=Promotion(others=None),
)
"""Only a scale ever multiplies it, so a loader may offer a faster way to it than a conversion."""


SCALED = Elementwise(
    "scaled", (Param("x"), Param("scale")), "x * scale", np.multiply, exact(infix("{x} * {scale}"))
)


def _lower_dequantize(op: Build, codes: Node, scales: Node, zero: int) -> Node:
    blocks = op("reshape", op(CENTRED.node([codes], {"zero": zero})), (*scales.shape, BLOCK_SIZE))
    values = op(SCALED.node([blocks, op("reshape", scales, (*scales.shape, 1))], {}))
    return op("reshape", values, codes.shape)


DEQUANTIZE = Composite(
    "dequantize",
    (Param("codes"), Param("scales")),
    "(code - zero) * scale",
    dequantize,
    "making",
    lambda operands, attrs: (operands[0].shape, attrs),
    _lower_dequantize,
    lambda node: [len(node.shape) > 1] * 2,
    promotion=Promotion(others=None),
)


def declare(
    name: str, shape: Shape, dtype: DType, bounds: Range | None = None
) -> tuple[list[Input], Node]:
    """The inputs that hold a tensor of any dtype, and its value."""
    if not dtype.is_quantized:
        item = Input.of(name, shape, dtype, bounds)
        return [item], item.node
    scales = Input.of(scales_name(name), scales_shape(shape, dtype), SCALES_DTYPE)
    codes = replace(Input.of(name, shape, codes_dtype(dtype), bounds), quantized=dtype)
    value = DEQUANTIZE.node([codes.node, scales.node], {"zero": SCHEMES[dtype].zero})
    return [codes, scales], value


def is_quantized(node: Node) -> bool:
    """Whether a primitive is a view of dequantised values."""
    return viewed(node).op is SCALED
