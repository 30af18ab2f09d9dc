"""Shapes, and the integer arithmetic that goes with them."""

from collections.abc import Sequence
from math import prod

Shape = tuple[int, ...]


def ceil_div(count: int, step: int) -> int:
    return -(-count // step)


def round_up(count: int, step: int) -> int:
    return ceil_div(count, step) * step


def power_of_two(at_least: int) -> int:
    return 1 << (max(at_least, 1) - 1).bit_length()


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def show_shape(shape: Sequence[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"
