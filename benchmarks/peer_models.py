"""A whole model as the peers are given it. Each change spares them work, or an overflow."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wgslfuse.graph.graph import Graph, Input
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Write, viewed
from wgslfuse.graph.ops import call
from wgslfuse.graph.ops.slices import subscript
from wgslfuse.graph.reference import values_of
from wgslfuse.graph.weights.rewriting import rewritten
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array

Statement = tuple[Graph, dict[str, Array]]
"""A Graph with fixed dims, and its inputs in order."""


def for_peers(graph: Graph, arrays: Mapping[str, Array], dtype: DType) -> Statement:
    """They compute no table, such as RoPE's, and no next token beside its logits."""
    floats = tuple(output for output in graph.outputs if not output.dtype.is_integer)
    graph, tables = _with_tables(replace(graph, outputs=floats or graph.outputs))
    graph = rewritten(graph, lambda _, node: _in_f32(node) if node.op_name == "sum" else None)
    inputs = [
        item if item.dtype.is_integer else replace(item, dtype=dtype)
        for item in (*graph.inputs, *tables)
    ]
    given = {item.name: values for item, values in tables.items()}
    return replace(graph, inputs=tuple(inputs)), {
        i.name: np.asarray(given[i.name] if i.name in given else arrays[i.name], i.dtype.numpy)
        for i in inputs
    }


def with_growing_caches(graph: Graph, arrays: Mapping[str, Array]) -> Statement:
    """As exported decoders are: a cache is an input with a batch axis, and room for the new."""
    state = {item.node: item for item in graph.inputs if item.role == "state"}
    inputs = {item.name: item for item in graph.inputs if item.role != "state"}
    arrays = dict(arrays)

    def joined(node: Node, same: Node) -> Node | None:
        write = viewed(same)
        if node.op_name != "slice" or not isinstance(write.op, Write):
            return None
        (old, new), written = write.operands, write.attrs["key"][-2]
        if old not in state or node.shape != (*new.shape[:-2], written.stop, new.shape[-1]):
            return None
        if not written.start:
            return new
        name = state[old].name
        cache = arrays[name][..., : written.stop, :]
        arrays[name] = np.ascontiguousarray(cache.reshape(-1, *cache.shape[-3:]))
        inputs[name] = Input.of(name, arrays[name].shape, state[old].dtype)
        whole = call("reshape", inputs[name].node, cache.shape)
        return call("concat", [subscript(whole, [..., slice(written.start), slice(None)]), new], -2)

    graph = replace(rewritten(graph, joined), inputs=tuple(inputs.values()), writes=())
    return graph, {name: arrays[name] for name in inputs}


def rope_of(node: Node) -> tuple[Node, Node, Node] | None:
    """x, cos and sin, if it is `concat([a * cos - b * sin, b * cos + a * sin])` of x's halves."""
    if [half.op_name for half in node.operands] != ["sub", "add"] or len(node.shape) != 3:
        return None
    match [term.operands for half in node.operands for term in half.operands]:
        case [(a, cos), (b, sin), *others] if others == [(b, cos), (a, sin)]:
            is_halved = a.op_name == b.op_name == "slice" and a.operands == b.operands
            are_tables = not cos.op and not sin.op and cos.shape == a.shape[1:]
            return (a.operands[0], cos, sin) if is_halved and are_tables else None
    return None


def _in_f32(total: Node) -> Node:
    """wgslfuse keeps the results of reductions so, and their squares would not fit f16."""
    return call("cast", total, "f32") if total.operands[0].op_name != "square" else total


def _with_tables(graph: Graph) -> tuple[Graph, dict[Input, Array]]:
    nodes, given = graph.nodes(), {item.node for item in graph.inputs}
    for node in nodes:
        if not given.isdisjoint(node.operands):
            given.add(node)
    read = {o for node in given for o in node.operands if o not in given and o.op}
    found: dict[tuple[object, bytes], tuple[Input, Array]] = {}
    tables = {}
    for node, values in values_of(list(read), replace(graph, inputs=()), {}).items():
        item = replace(Input.of(f"table.{len(found)}", node.shape, DType.F32), role="weight")
        tables[node], _ = found.setdefault((node.shape, values.tobytes()), (item, values))
    graph = rewritten(graph, lambda node, _: tables[node].node if node in tables else None)
    return graph, dict(found.values())
