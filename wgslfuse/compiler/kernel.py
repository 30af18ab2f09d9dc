"""What a skeleton gives for a Group: an entry point, and how to launch it."""

from collections.abc import Container
from dataclasses import dataclass

from wgslfuse.compiler.grid import Grid
from wgslfuse.compiler.groups import Tensor
from wgslfuse.plan.target import Limit, Target


@dataclass(frozen=True)
class Kernel:
    code: str
    """The entry point and its own declarations, without bindings or helpers."""
    grid: Grid
    threads: int
    lanes: int
    schedule: str
    """How the work is divided, in plain words."""
    in_words: Container[Tensor]
    """The tensors that it reads or writes as whole words: of f16 in four lanes, half words."""
    workgroup_bytes: int = 0
    features: frozenset[str] = frozenset()


def most_threads(target: Target) -> int:
    return min(target.limits[Limit.INVOCATIONS], target.limits[Limit.WORKGROUP_X])
