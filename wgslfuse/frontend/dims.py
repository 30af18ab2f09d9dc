"""Works out a spec's dims from the shapes of a user's arrays."""

import ast
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from numbers import Integral, Real

from wgslfuse.frontend.yaml.declarations import InputDeclaration
from wgslfuse.frontend.yaml.scope import Scope, identifier
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.frontend.yaml.syntax import Expression
from wgslfuse.support.errors import InputError, suggest
from wgslfuse.symbolic.shapes import StaticShape, show_shape

_SEARCHED = range(1, 1 << 31)


def infer_dims(
    spec: Spec, shapes: Mapping[str, StaticShape], given: Mapping[str, int], size: str | None = None
) -> dict[str, int]:
    """Dims from the arrays, then from `given`, then from `size` or else the spec's usual ones."""
    defaults = spec.sizes[size] if size else spec.usual_dims
    dims = {identifier(name): value for name, value in defaults.items()}
    given = whole_dims(given)
    for name, value in given.items():
        if name not in dims:
            raise InputError(f"{spec.name} has no dim '{name}'", hint=suggest(name, dims))
        if value < 1 and name not in map(identifier, spec.bounds):
            raise InputError(f"the dim '{name}' must be at least 1")
    dims |= given

    inputs = [item for item in spec.inputs if item.name.text in shapes]
    equations = _equations(inputs, shapes)
    settled = set(given)
    for expression, extent in equations:
        if isinstance(expression.tree, ast.Name) and expression.tree.id not in settled:
            dims[expression.tree.id] = extent
            settled.add(expression.tree.id)
    for expression, extent in sorted(equations, key=lambda pair: len(_names(pair[0], dims))):
        if unknown := [name for name in _names(expression, dims) if name not in settled]:
            dims = _solve(expression, extent, unknown, dims)
            settled.update(unknown)

    scope = Scope(dims)
    for item in inputs:
        expected, actual = item.shape_at(scope), shapes[item.name.text]
        if expected != actual:
            written = show_shape([ast.unparse(e.tree) for e in item.shape])
            raise InputError(
                f"input '{item.name.text}' has shape {show_shape(actual)}, "
                f"but {written} is {show_shape(expected)} here"
            )
    return dims


def whole_dims(given: Mapping[str, object]) -> dict[str, int]:
    """A caller's dims, named as in expressions."""
    return {identifier(name): whole_dim(name, value) for name, value in given.items()}


def whole_dim(name: str, value: object) -> int:
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real) and float(value).is_integer():
        return int(float(value))
    raise InputError(f"the dim '{name}' is {value!r}, and must be a whole number")


def shaping_dims(spec: Spec) -> set[str]:
    """Those that the shapes of its inputs name."""
    extents = (extent for item in spec.inputs if item.role == "input" for extent in item.shape)
    return {tree.id for e in extents for tree in ast.walk(e.tree) if isinstance(tree, ast.Name)}


def _equations(
    inputs: Sequence[InputDeclaration], shapes: Mapping[str, StaticShape]
) -> list[tuple[Expression, int]]:
    equations: list[tuple[Expression, int]] = []
    for item in inputs:
        name, shape = item.name.text, shapes[item.name.text]
        if len(shape) != len(item.shape):
            raise InputError(
                f"input '{name}' has shape {show_shape(shape)}, "
                f"but the spec gives it {len(item.shape)} axes"
            )
        if 0 in shape:
            raise InputError(f"input '{name}' is empty: its shape is {show_shape(shape)}")
        equations += zip(item.shape, shape, strict=True)
    return equations


def _names(expression: Expression, dims: Mapping[str, int]) -> list[str]:
    found = (tree.id for tree in ast.walk(expression.tree) if isinstance(tree, ast.Name))
    return [name for name in dict.fromkeys(found) if name in dims]


def _solve(
    expression: Expression, extent: int, unknown: list[str], dims: dict[str, int]
) -> dict[str, int]:
    """`dims` if they fit, else with the first of `unknown` changed that can be made to fit."""

    def value(trial: Mapping[str, int]) -> float:
        return Scope(trial).number(expression)

    def nearest(name: str) -> dict[str, int]:
        at = bisect_left(_SEARCHED, float(extent), key=lambda guess: value(dims | {name: guess}))
        return dims | {name: _SEARCHED.start + at}

    if value(dims) == extent:
        return dims
    return next((trial for trial in map(nearest, unknown) if value(trial) == extent), dims)
