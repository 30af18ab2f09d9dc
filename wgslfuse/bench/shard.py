"""One part of a suite, for one job of a CI matrix."""

import hashlib
import re
from dataclasses import dataclass

from wgslfuse.plan.plan import Case
from wgslfuse.support.errors import InputError


@dataclass(frozen=True)
class Shard:
    index: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        parts = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
        if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
            raise InputError(f"a shard is I/N with I from 1 to N, such as 2/4, and not '{text}'")
        return cls(int(parts[1]), int(parts[2]))

    def holds(self, case: Case) -> bool:
        """By the name alone, so that adding a spec moves no other case away from its baseline."""
        digest = hashlib.sha256(str(case).encode()).digest()
        return int.from_bytes(digest) % self.count == self.index - 1

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"
