"""A get-or-create table that is bounded, and safe across threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Lru(Generic[K, V]):
    """Different keys are created side by side; callers of one key wait for the first of them."""

    def __init__(self, capacity: int) -> None:
        if capacity < 1:
            raise ValueError("a cache's capacity must be at least 1")
        self.hits = self.misses = self.evictions = 0
        self._capacity = capacity
        self._lock = threading.Lock()
        self._ready: OrderedDict[K, V] = OrderedDict()
        self._pending: dict[K, Future[V]] = {}

    def get(self, key: K, create: Callable[[], V]) -> tuple[V, bool]:
        """The value, and whether it was a hit. A failure is not kept."""
        with self._lock:
            if key in self._ready:
                self.hits += 1
                self._ready.move_to_end(key)
                return self._ready[key], True
            if waiting := self._pending.get(key):
                self.hits += 1
            else:
                self.misses += 1
                self._pending[key] = Future()
        return (waiting.result(), True) if waiting else (self._create(key, create), False)

    def find(self, key: K) -> V | None:
        """The value if it is ready, which counts as a hit. It never waits for a creation."""
        with self._lock:
            if (value := self._ready.get(key)) is not None:
                self.hits += 1
                self._ready.move_to_end(key)
            return value

    def reset_counts(self) -> None:
        with self._lock:
            self.hits = self.misses = self.evictions = 0

    def clear(self) -> None:
        with self._lock:
            self._ready.clear()

    def values(self) -> list[V]:
        with self._lock:
            return list(self._ready.values())

    def _create(self, key: K, create: Callable[[], V]) -> V:
        try:
            value = create()
        except BaseException as error:
            with self._lock:
                self._pending.pop(key).set_exception(error)
            raise
        with self._lock:
            self._ready[key] = value
            if len(self._ready) > self._capacity:
                self._ready.popitem(last=False)
                self.evictions += 1
            self._pending.pop(key).set_result(value)
        return value
