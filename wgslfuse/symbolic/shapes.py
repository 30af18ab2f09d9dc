"""Shapes, and the integer arithmetic that goes with them."""

from collections.abc import Sequence
from math import prod

Shape = tuple[int, ...]


def ceil_div(count: int, step: int) -> int:
    return (count + step - 1) // step


def round_up(count: int, step: int) -> int:
    return ceil_div(count, step) * step


def power_of_two(at_least: int) -> int:
    return 1 << (max(at_least, 1) - 1).bit_length()


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def broadcast_strides(shape: Sequence[int], rank: int) -> list[int]:
    """Row-major strides along `rank` axes, with 0 where `shape` broadcasts."""
    padded = (1,) * (rank - len(shape)) + tuple(shape)
    strides = zip(padded, row_major_strides(padded), strict=True)
    return [0 if extent == 1 else stride for extent, stride in strides]


def show_shape(shape: Sequence[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"
