"""How the threads of a workgroup share out words to move."""

from collections.abc import Iterator
from dataclasses import dataclass

from wgslfuse.compiler.wgsl.expr import Expr, wgsl
from wgslfuse.symbolic.index import Index, Var


@dataclass(frozen=True)
class Share:
    """One of a thread's items."""

    item: Index
    is_own: Expr | None
    """In a last round with too few items, surplus threads repeat the first ones' loads, since a
    branch would wait for its load. They must not repeat the stores."""


def shares(items: int, threads: int) -> Iterator[Share]:
    for first in range(0, items, threads):
        left = items - first
        item = (Var("thread", threads).index + first) % items
        yield Share(item, wgsl("thread < {}", left) if left < threads else None)
