"""Where a run came from, and the file that it goes to."""

import os
import re
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from wgslfuse.core.files import user_path
from wgslfuse.core.shard import Shard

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

    def to_json(self) -> dict[str, object]:
        date, shard = f"{self.date:%Y-%m-%dT%H:%M:%SZ}", str(self.shard)
        return {"date": date, "commit": self.commit, "dirty": self.dirty, "shard": shard}


def file_for(destination: str, adapter: str, origin: Origin) -> Path:
    """`destination` itself, unless it is a folder: then a new name in it."""
    path = user_path(destination)
    if not (path.is_dir() or destination.endswith(("/", os.sep))):
        return path
    parts = [re.sub(r"[^a-z0-9]+", "-", adapter.lower()).strip("-"), f"{origin.date:%Y%m%d-%H%M%S}"]
    if origin.commit:
        parts.append(origin.commit[:SHORT_COMMIT])
    if origin.shard.count > 1:
        parts.append(f"{origin.shard.index}-of-{origin.shard.count}")
    stem = "_".join(parts)
    while (path / f"{stem}.json").exists():
        stem += "+"
    return path / f"{stem}.json"


def _git(*arguments: str) -> str | None:
    """None outside a repository, or with no git."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_GIT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
