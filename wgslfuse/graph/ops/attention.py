"""`attention`. It lowers to its spelled-out form, so both fuse in the same way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node, constant
from wgslfuse.graph.op_kinds import Build, Composite, Layout, View
from wgslfuse.graph.ops.contractions import MATMUL, with_bias
from wgslfuse.graph.ops.reductions import softmax
from wgslfuse.graph.params import Kind, Param
from wgslfuse.graph.shape_rules import broadcast_shapes, check_fits, keeps_rows
from wgslfuse.support.arrays import Array, map_blocks
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, nominal
from wgslfuse.symbolic.index import Index
from wgslfuse.symbolic.shapes import Shape, nominal_shape, show_shape

_AUTO = "auto"
_SCORES_AT_A_TIME = 1 << 19
_LAYOUTS = "attention takes q [..., h, t, d], k [..., kv, s, d] and v [..., kv, s, dv]"


@dataclass(frozen=True, eq=False)
class _Causal(View):
    def bounds(self, node: Node, index: Index) -> list[tuple[Index, Extent]]:
        queries, keys = node.shape
        return [(index % keys + (queries - 1) - index // keys, keys)]


def _causal(x: Array, shape: Shape) -> Array:
    queries, keys = nominal_shape(shape)
    return np.asarray(x * np.tri(queries, keys, keys - queries))


CAUSAL = _Causal(
    "causal",
    (Param("x"),),
    "a number where a query may see a key, and else 0",
    _causal,
    lambda _, attrs: Layout(attrs["shape"], (0, 0)),
)
"""Not in the table: only `attention` makes it."""


def _heads(shape: Shape) -> Extent:
    return shape[-3] if len(shape) > 2 else 1


def _attention_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    q, k, v, *others = (operand.shape for operand in operands)
    if fault := _misfit(q, k, v):
        shapes = f"q {show_shape(q)}, k {show_shape(k)} and v {show_shape(v)}"
        raise SpecError(f"{shapes} {fault}", hint=_LAYOUTS)
    has_heads = max(len(q), len(k), len(v)) > 2
    rows = (*broadcast_shapes([q[:-3], k[:-3], v[:-3]]), *[_heads(q)] * has_heads, q[-2])
    for other in others:
        check_fits(other, (*rows, k[-2]), "the scores")
    return (*rows, v[-1]), {"causal": attrs["causal"]}


def _misfit(q: Shape, k: Shape, v: Shape) -> str | None:
    if min(len(q), len(k), len(v)) < 2:
        return "must each have two axes or more"
    if q[-1] != k[-1]:
        return "differ in the size of a query and a key"
    if k[-2] != v[-2] or _heads(k) != _heads(v):
        return "must have one value for each key"
    if _heads(q) % _heads(k) != 0:
        return f"cannot share {_heads(k)} key heads evenly among {_heads(q)} query heads"
    return None


def _lower_attention(
    op: Build,
    q: Node,
    k: Node,
    v: Node,
    mask: Node,
    bias: Node,
    scale: Node | None = None,
    *,
    causal: bool,
) -> Node:
    shape, _ = _attention_shape([q, k, v], {"causal": causal})
    *_, keys, depth = k.shape
    # The heads that share a key head become more of its rows.
    stacked = (*shape[:-3], _heads(k.shape), _heads(shape) // _heads(k.shape) * shape[-2])
    if q.shape[:-3] != shape[:-3]:
        q = op("expand", q, (*shape[:-1], depth))
    # The attr keeps it apart from another op's equal product. Shared scores would be stored.
    factors = op("reshape", q, (*stacked, depth)), op("transpose", k)
    dots = op(MATMUL.node(factors, {"owner": object()}))
    scores = op("reshape", dots, (*shape[:-1], keys))
    scores = with_bias(op, op("mul", scores, scale or op("rsqrt", depth)), bias)
    if mask.constant in (None, 0):
        scores = op("where", mask, scores, -math.inf)
    if causal:
        may_see = op(CAUSAL.node([constant(1)], {"shape": scores.shape[-2:]}))
        scores = op("where", may_see, scores, -math.inf)
    weights = op("reshape", op("softmax", scores), dots.shape)
    return op("reshape", op("matmul", weights, v), shape)


def _attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array,
    bias: Array,
    scale: Array | None = None,
    *,
    causal: bool,
    later_queries: int = 0,
) -> Array:
    """A few rows of scores at a time. They are f32, where a large bias can swallow them."""
    rank = max(q.ndim, k.ndim, v.ndim)
    q, k, v = (x.reshape(-1, *x.shape[-2:]) if x.ndim == 2 else x for x in (q, k, v))
    batch = np.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
    q, k, v = (np.broadcast_to(x, batch + x.shape[-3:]) for x in (q, k, v))
    (heads, queries, depth), (key_heads, keys, width) = q.shape[-3:], v.shape[-3:]
    mask, bias, scale = (
        np.broadcast_to(x, (*batch, heads, queries, keys))
        for x in (mask, bias, np.array(depth**-0.5) if scale is None else scale)
    )
    result = np.empty((*batch, heads, queries, width))
    for head in np.ndindex(*batch, heads):
        key_head = (*head[:-1], head[-1] // (heads // key_heads))

        def fill(rows: slice, head: tuple[int, ...] = head, kv: tuple[int, ...] = key_head) -> None:
            scores = q[head][rows] @ k[kv].T * scale[head][rows] + bias[head][rows]
            scores = scores.astype(np.float32).astype(np.float64)
            may_see = mask[head][rows] != 0
            if causal:
                may_see &= np.tri(
                    len(scores), keys, rows.start + keys - queries - later_queries, bool
                )
            result[head][rows] = softmax(np.where(may_see, scores, -np.inf), (-1,)) @ v[kv]

        map_blocks(fill, queries, max(1, _SCORES_AT_A_TIME // keys))
    return result.reshape(result.shape[-rank:])


@dataclass(frozen=True, eq=False)
class _Attention(Composite):
    def sliced_by_rows(self, node: Node) -> Sequence[bool]:
        q, _, _, *others = keeps_rows(node)
        return [q, False, False, *others]

    def attrs_for_rows(self, node: Node, rows: slice) -> Attrs:
        return {**node.attrs, "later_queries": nominal(node.shape[-2]) - rows.stop}


OPS = (
    _Attention(
        "attention",
        (
            Param("q"),
            Param("k"),
            Param("v"),
            Param("mask", default=1.0),
            Param("bias", default=0.0),
            Param("causal", Kind.FLAG, False),
            Param("scale", default=_AUTO, choices=(_AUTO,)),
        ),
        "softmax(q @ transpose(k) * scale + bias) @ v",
        _attention,
        "contraction",
        _attention_shape,
        _lower_attention,
        lambda node: [False] * len(node.operands),
        factors=3,
    ),
)
