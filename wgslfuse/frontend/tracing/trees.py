"""Arguments and results as trees: tuples, lists, dicts and dataclasses around arrays and values."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from wgslfuse.frontend.host_arrays import as_numbers
from wgslfuse.frontend.tracing.dynamic import FIXED, DynamicAxes
from wgslfuse.plan.arrays import DeviceArray
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError


def is_array(value: object) -> bool:
    """NumPy's scalars are numbers, and not arrays."""
    return hasattr(type(value), "__array__") and not isinstance(value, np.generic)


def map_leaves(change: Callable[[Any, str], object], tree: Any, name: str) -> Any:
    """A copy of `tree` with each leaf changed. A leaf's name is `name` and the path to it."""
    if (branches := _branches(tree)) is None:
        return change(tree, name)
    changed = {key: map_leaves(change, value, f"{name}_{key}") for key, value in branches.items()}
    if isinstance(tree, dict):
        return changed
    if isinstance(tree, list):
        return list(changed.values())
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(changed.values())
    twin = copy.copy(tree)
    for key, value in changed.items():
        object.__setattr__(twin, key, value)  # It may be frozen.
    return twin


class Arguments:
    """One call's arguments. Calls with equal keys give the same trace."""

    def __init__(self, values: dict[str, Any], dynamic: DynamicAxes = FIXED) -> None:
        self.values = values
        self.dynamic = dynamic
        self.dims: dict[str, int] = {}
        """The values of the dynamic ones. They are not in the key."""
        self.shapes: list[tuple[int | str, ...]] = []
        """Of each array, with those dims by name."""
        self.arrays: list[Array | DeviceArray] = []
        """Each array once, however often it is passed."""
        self._positions: dict[int, int] = {}
        self.key = tuple([self._key(value, name) for name, value in values.items()])

    def position(self, array: object) -> int:
        return self._positions[id(array)]

    def _key(self, value: Any, name: str) -> tuple[object, ...]:
        if is_array(value):
            position = self._positions.setdefault(id(value), len(self.arrays))
            if position == len(self.arrays):
                on_device = isinstance(value, DeviceArray)
                self.arrays.append(value if on_device else as_numbers(f"'{name}'", value))
            array = self.arrays[position]
            shape = (
                self.dynamic.named(name, array.shape, self.dims)
                if self.dynamic.axes
                else array.shape
            )
            if position == len(self.shapes):
                self.shapes.append(shape)
            return position, shape, getattr(array.dtype, "char", array.dtype)
        # Not the value itself: 0.0 equals -0.0, and NaN does not equal NaN.
        if isinstance(value, np.generic):
            return value.dtype.str, value.tobytes()
        if isinstance(value, float | complex | slice):
            return type(value), repr(value)
        if (branches := _branches(value)) is not None:
            return type(value), *[self._key(x, name) for pair in branches.items() for x in pair]
        try:
            hash(value)
        except TypeError:
            raise InputError(
                f"'{name}' holds a {type(value).__name__}, which cannot be hashed",
                hint="pass arrays and hashable values, or tuples, lists and dicts of them",
            ) from None
        return type(value), value  # 1, True and 1.0 are equal, and need not trace alike.


def _branches(tree: Any) -> dict[Any, Any] | None:
    if isinstance(tree, dict):
        return tree
    if isinstance(tree, tuple | list):
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    if dataclasses.is_dataclass(type(tree)):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    return None
