"""Where a run came from."""

import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime

from wgslfuse.bench.shard import Shard

_GIT_SECONDS = 10
SHORT_COMMIT = 7


@dataclass(frozen=True)
class Origin:
    date: datetime
    commit: str | None
    dirty: bool
    """Tracked files differed from that commit."""
    shard: Shard

    @classmethod
    def now(cls, shard: Shard) -> "Origin":
        commit = _git("rev-parse", "--verify", "HEAD")
        dirty = bool(commit and _git("status", "--porcelain", "--untracked-files=no"))
        return cls(datetime.now(UTC).replace(microsecond=0), commit, dirty, shard)


def _git(*arguments: str) -> str | None:
    """None outside a repository, or with no git."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_GIT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
