"""What the spec says of each input and weight, beyond its shape."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from wgslfuse.frontend.onnx.terms import Term
from wgslfuse.graph.nodes import in_order
from wgslfuse.graph.op_kinds import Concat, Lookup, View
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.traversal import reachable
from wgslfuse.symbolic.dynamic import lower_bound

_F16 = np.finfo(np.float16)
_OF_POSITIVES = ("log", "sqrt", "rsqrt", "pow")
_LAYERS = ("linear", "conv1d", "conv2d")
_DIVISIONS = ("floor_divide", "remainder")


def declarations(tensors: Sequence[Term], terms: Sequence[Term]) -> dict[Term, object]:
    readers: dict[Term, list[Term]] = defaultdict(list)
    for term in terms:
        for operand in term.operands:
            readers[operand].append(term)
    angles = _sources_of_angles(terms)
    found: dict[Term, object] = {}
    for tensor in tensors:
        shape = [extent if isinstance(extent, int) else str(extent) for extent in tensor.shape]
        keys: dict[str, object] = {}
        if (dtype := tensor.arguments["dtype"]).is_integer:
            keys["dtype"] = dtype.value
        elif tensor in angles or _is_beyond_f16(tensor):
            keys["dtype"] = DType.F32.value
        if tensor.op == "input" and (bounds := _range(tensor, readers)):
            keys["range"] = bounds
        found[tensor] = {"shape": shape, **keys} if keys else shape
    return found


def _sources_of_angles(terms: Sequence[Term]) -> set[Term]:
    """Such as RoPE's frequencies, whose rounding a position magnifies. Not a layer's results."""
    after_a_layer: set[Term] = set()
    for term in terms:
        if term.op in _LAYERS or not after_a_layer.isdisjoint(term.operands):
            after_a_layer.add(term)
    return set(in_order(t for t in terms if t.op in ("sin", "cos") and t not in after_a_layer))


def _is_beyond_f16(tensor: Term) -> bool:
    if (array := tensor.arguments["array"]) is None:
        return False
    largest = float(np.abs(array).max(initial=0, where=np.isfinite(array)))
    return largest > float(_F16.max) or 0 < largest < float(_F16.smallest_normal)


def _range(tensor: Term, readers: Mapping[Term, list[Term]]) -> list[float] | None:
    """Of its seeded data, so that the model has a result for it."""
    uses = list(_uses(tensor, readers))
    if tensor.arguments["dtype"] is DType.I32:
        if lengths := [n for reader, x in uses if (n := _length_indexed(reader, x))]:
            return [0, min(lengths)]
        divides = any(reader.op in _DIVISIONS and reader.operands[1] is x for reader, x in uses)
        return [1, 10] if divides else [0, 2]  # Most others are masks.
    if tensor.arguments["dtype"].is_integer:
        return None
    if any(reader.op in _OF_POSITIVES and reader.operands[0] is x for reader, x in uses):
        return [0.5, 2]
    return [0, 1] if "mask" in tensor.arguments["name"].lower() else None


def _uses(term: Term, readers: Mapping[Term, list[Term]]) -> Iterator[tuple[Term, Term]]:
    """Each op that reads it or a view of it, and what that op reads."""

    def views_of(source: Term) -> Iterator[Term]:
        return (r for r in readers.get(source, ()) if isinstance(r.node.op, View | Concat))

    return ((r, view) for view in reachable([term], views_of) for r in readers.get(view, ()))


def _length_indexed(reader: Term, index: Term) -> int | None:
    node = reader.node
    if node.op and node.op.category == Lookup.category and node.operands[1] is index.node:
        return lower_bound(node.operands[0].shape[node.attrs["axis"]])
    return None
