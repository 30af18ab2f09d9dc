"""Leads an attention to one of its schedules, and tells which it took."""

from wgslfuse.compiler.kernels.attention import schedules

KINDS = ("tiles", "few queries", "a word to a thread", "a query to a workgroup")


def split_if_named(monkeypatch, schedule):
    """The shape decides the rest. Left alone, the split would follow an estimate of time."""
    is_for_a_split = schedule.startswith(("split", "a query"))
    monkeypatch.setattr(schedules, "PARTS", (3,) if is_for_a_split else (1,))
    if schedule.startswith("split"):
        monkeypatch.setattr(schedules, "SHORT_CACHE_WORDS", 0)


def schedule_of(program):
    first, *merge = program.kernels
    [kind] = [kind for kind in KINDS if kind in first.schedule.partition(":")[0]]
    return "split " * len(merge) + kind
