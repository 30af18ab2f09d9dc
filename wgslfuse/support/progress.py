"""Progress within one piece of work, for a command to show. Library calls show none."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str], None]

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda _: None)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    before = _listener.get()  # Not by a token, which an abandoned generator could not give back.
    _listener.set(listener)
    try:
        yield
    finally:
        _listener.set(before)


def tracked(items: Sequence[T], doing: str) -> Iterator[T]:
    for number, item in enumerate(items, start=1):
        _listener.get()(f"{doing} {number:,} of {len(items):,}")
        yield item
