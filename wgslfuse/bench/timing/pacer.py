"""Keeps a GPU at its working clock while it is timed."""

import time
from collections.abc import Callable

LOAD_SECONDS = 0.6
HOLDS_SECONDS = 1.0


class Pacer:
    """NVIDIA's driver drops to an idle clock after about 2 s of light use, such as checking results
    on the host, and takes about 0.4 s of steady load to come back. Kernels run at half speed or
    less in between, and steadily so: no stopping rule would notice.
    """

    def __init__(
        self, load: Callable[[], object], now: Callable[[], float] = time.perf_counter
    ) -> None:
        self._load = load
        self._now = now
        self._good_until = now()

    def wake(self) -> None:
        if self._now() < self._good_until:
            return
        end = self._now() + LOAD_SECONDS
        while self._now() < end:
            self._load()
        self._good_until = self._now() + HOLDS_SECONDS
