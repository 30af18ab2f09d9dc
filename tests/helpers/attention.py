"""Leads an attention to one of its schedules, and tells which it took."""

from wgslfuse.compiler.kernels.attention import schedules

KINDS = ("tiles", "few queries", "a word to a thread")


def split_if_named(monkeypatch, schedule):
    """The shape decides the rest. Left alone, the split would follow an estimate of time."""
    monkeypatch.setattr(schedules, "PARTS", (3,) if schedule.startswith("split") else (1,))


def schedule_of(program):
    first, *merge = program.kernels
    [kind] = [kind for kind in KINDS if kind in first.schedule.partition(":")[0]]
    return "split " * len(merge) + kind
