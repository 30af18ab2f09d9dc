"""Shapes, and the integer arithmetic that goes with them."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import TypeVar

from wgslfuse.symbolic.dynamic import Extent, nominal

Shape = tuple[Extent, ...]
StaticShape = tuple[int, ...]

_Count = TypeVar("_Count", int, Extent)


def nominal_shape(shape: Iterable[Extent]) -> StaticShape:
    return tuple(map(nominal, shape))


def ceil_div(count: _Count, step: _Count) -> _Count:
    return (count + step - 1) // step


def round_up(count: _Count, step: _Count) -> _Count:
    return ceil_div(count, step) * step


def power_of_two(at_least: int) -> int:
    return 1 << (max(at_least, 1) - 1).bit_length()


def floor_power_of_two(at_most: int) -> int:
    return 1 << (max(at_most, 1).bit_length() - 1)


def row_major_strides(shape: Sequence[Extent]) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def broadcast_strides(shape: Sequence[Extent], rank: int) -> list[Extent]:
    """Row-major strides along `rank` axes, with 0 where `shape` broadcasts."""
    padded = (1,) * (rank - len(shape)) + tuple(shape)
    strides = zip(padded, row_major_strides(padded), strict=True)
    return [0 if extent == 1 else stride for extent, stride in strides]


def show_shape(shape: Sequence[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"
