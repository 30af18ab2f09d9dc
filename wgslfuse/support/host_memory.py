"""How much of this machine's memory is to be had.

It is asked before allocating: the system grants more than it has, and then kills the process.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.support.errors import LimitError

SPARE_BYTES = 128 << 20
"""Left for the driver, for threads' stacks and for small arrays."""
UNCHECKED_BYTES = 16 << 20
"""Less than this takes about as long to ask about as to fill."""

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True, order=True)
class Room:
    bytes: int
    where: str


def check_host_memory(needed: int, user: str) -> None:
    if needed < UNCHECKED_BYTES:
        return
    room = min(rooms())
    if needed > (usable := max(0, room.bytes - SPARE_BYTES)):
        raise LimitError(
            f"{user} needs {needed:,} bytes of memory; {usable:,} are free {room.where}"
        )


def rooms() -> Iterator[Room]:
    """What is left under each limit on this process."""
    import psutil

    yield Room(psutil.virtual_memory().available, "on this machine")
    if sys.platform == "linux":
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield Room(limit - process.memory_info().vms, f"under ulimit -v ({limit:,})")
        yield from _cgroup_rooms()


def _cgroup_rooms() -> Iterator[Room]:
    """Of this process's cgroup, and of each one above it."""
    with suppress(OSError, ValueError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for level in (group, *group.parents):
                if not controllers:  # Version 2.
                    yield from _cgroup_room(CGROUPS / level, "max", "current", "")
                elif "memory" in controllers.split(","):
                    folder = CGROUPS / "memory" / level
                    yield from _cgroup_room(folder, "limit_in_bytes", "usage_in_bytes", "total_")


def _cgroup_room(folder: Path, limit_file: str, usage_file: str, prefix: str) -> Iterator[Room]:
    """Nothing if it has no limit, or lies outside what a container can see."""
    with suppress(OSError, ValueError):
        limit = int((folder / f"memory.{limit_file}").read_text())
        usage = int((folder / f"memory.{usage_file}").read_text())
        stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        # Cached files count as used, and are dropped when memory is wanted.
        cached = sum(int(stats.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
        yield Room(limit - usage + cached, f"under the container's limit ({limit:,})")
