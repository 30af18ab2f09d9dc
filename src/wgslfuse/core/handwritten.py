"""What a spec says of a hand-written shader."""

from dataclasses import dataclass
from pathlib import Path

from wgslfuse.core.plan import Extent3


@dataclass(frozen=True)
class HandwrittenShader:
    """At one size."""

    name: str
    file: Path
    entry_point: str
    bindings: tuple[str, ...]
    """The names of buffers, in the order of group 0."""
    workgroup_size: Extent3
    threads: Extent3
