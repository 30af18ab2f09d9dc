"""Where a run came from, and the file that it goes to."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from wgslfuse.bench.shard import Shard
from wgslfuse.support.files import is_stream, locked, user_path, write_text
from wgslfuse.support.stored_json import as_json_text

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


class ResultsFile:
    """`destination` itself, unless it is a folder: then a new name in it."""

    def __init__(self, destination: str, adapter: str, origin: Origin) -> None:
        self.path = user_path(destination)
        self._needs_name = self.path.is_dir() or destination.endswith(("/", os.sep))
        if self._needs_name:
            self.path /= _name_for(adapter, origin)

    def save_progress(self, document: Mapping[str, object]) -> None:
        if not is_stream(self.path):  # A pipe takes only the whole run.
            self.save({**document, "partial": True})

    def save(self, document: Mapping[str, object]) -> None:
        with locked(self.path):  # Runs that began in the same second want the same name.
            while self._needs_name and self.path.exists():
                self.path = self.path.with_stem(f"{self.path.stem}+")
            self._needs_name = False
            write_text(self.path, as_json_text(document))


def _name_for(adapter: str, origin: Origin) -> str:
    parts = [re.sub(r"[^a-z0-9]+", "-", adapter.lower()).strip("-"), f"{origin.date:%Y%m%d-%H%M%S}"]
    if origin.commit:
        parts.append(origin.commit[:SHORT_COMMIT])
    if origin.shard.count > 1:
        parts.append(f"{origin.shard.index}-of-{origin.shard.count}")
    return f"{'_'.join(parts)}.json"


def _git(*arguments: str) -> str | None:
    """None outside a repository, or with no git."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_GIT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
