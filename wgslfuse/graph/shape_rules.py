"""The checks and shapes that ops share."""

from collections.abc import Sequence

from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.params import ALL_AXES
from wgslfuse.graph.promotion import I32
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, is_dynamic
from wgslfuse.symbolic.shapes import Shape, show_shape

MAX_RANK = 16


def resolve_axis(axis: int, shape: Shape) -> int:
    if not -len(shape) <= axis < len(shape):
        raise SpecError(f"axis {axis} is out of range for the shape {show_shape(shape)}")
    return axis % len(shape)


def check_rank(shape: Shape) -> Shape:
    if len(shape) > MAX_RANK:
        raise SpecError(f"a tensor may have at most {MAX_RANK} axes")
    return shape


def check_index(index: Node) -> None:
    if index.is_logical:
        raise SpecError("a mask cannot be an index", hint="write where(mask, a, b)")
    if index.element is not I32 and not index.is_weak:
        hint = "give its input or its Tensor the dtype i32, or write cast(x, i32)"
        raise SpecError("an index must be an integer, and this is a float", hint=hint)


def reduced_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    source = operands[0].shape
    if attrs["axis"] == ALL_AXES or (not source and attrs["axis"] in ((0,), (-1,))):
        axes = list(range(len(source)))
    else:
        axes = sorted(resolve_axis(axis, source) for axis in attrs["axis"])
    if len(set(axes)) < len(axes):
        raise SpecError("an axis is named twice")
    if source and not axes:
        raise SpecError("the list of axes is empty", hint="leave it out to take them all")
    kept = [1 if axis in axes else extent for axis, extent in enumerate(source)]
    shape = kept if attrs["keepdims"] else [e for axis, e in enumerate(source) if axis not in axes]
    return tuple(shape), {**attrs, "axis": tuple(axes)}


def keeps_first_axis(node: Node) -> list[bool]:
    x, *others = node.operands
    kept = bool(x.shape) and 0 not in node.attrs["axis"]
    return [kept, *(kept and spans_first_axis(other, node) for other in others)]


def keeps_rows(node: Node) -> list[bool]:
    """For an op on each element, or along the last axis."""
    rank = len(node.shape)
    kept = rank > 1 and node.attrs.get("axis", (rank - 1,)) == (rank - 1,)
    rows = (len(o.shape) > 1 and o.shape[-2:-1] == node.shape[-2:-1] for o in node.operands)
    return [kept and has_rows for has_rows in rows]


def spans_first_axis(operand: Node, node: Node) -> bool:
    return len(operand.shape) == len(node.shape) > 0 and operand.shape[0] == node.shape[0]


def check_fits(shape: Shape, whole: Shape, name: str) -> None:
    if broadcast_shapes([whole, shape]) != whole:
        raise SpecError(f"{show_shape(shape)} does not fit {name}, {show_shape(whole)}")


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    result: list[Extent] = []
    for axis in range(-max(map(len, shapes)), 0):
        extents = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(extents) > 1:
            raise SpecError(
                f"shapes {' and '.join(show_shape(s) for s in shapes if s)} do not broadcast",
                hint="counting from the last axis, extents must be equal or 1"
                + ", whatever the dynamic dims are" * is_dynamic(*extents),
            )
        result.append(extents.pop() if extents else 1)
    return tuple(result)
