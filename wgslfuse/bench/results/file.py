"""The file that a run is saved to."""

import os
import re

from msgspec.structs import replace

from wgslfuse.bench.results.model import Document
from wgslfuse.bench.results.origin import SHORT_COMMIT, Origin
from wgslfuse.support.files import is_stream, locked, user_path, write_text
from wgslfuse.support.stored_json import as_json_text


class ResultsFile:
    """`destination` itself, unless it is a folder: then a new name in it."""

    def __init__(self, destination: str, adapter: str, origin: Origin) -> None:
        self.path = user_path(destination)
        self._needs_name = self.path.is_dir() or destination.endswith(("/", os.sep))
        if self._needs_name:
            self.path /= _name_for(adapter, origin)

    def save_progress(self, document: Document) -> None:
        if not is_stream(self.path):  # A pipe takes only the whole run.
            self.save(replace(document, partial=True))

    def save(self, document: Document) -> None:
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
