"""Going over whatever one thing leads to."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """`starts` and all that they lead to: each once, depth first, and before its successors."""
    seen: set[T] = set()
    stack = list(starts)[::-1]
    while stack:  # No recursion: a chain can be thousands long.
        if (item := stack.pop()) not in seen:
            seen.add(item)
            yield item
            stack += list(successors(item))[::-1]
