"""A results document, read back."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from wgslfuse.core.errors import InputError
from wgslfuse.core.manifest import read_case, read_plan
from wgslfuse.core.outcome import Status
from wgslfuse.core.plan import Case, Plan
from wgslfuse.core.shard import Shard
from wgslfuse.core.stored_json import Stored

FORMAT = 1


@dataclass(frozen=True)
class SavedTime:
    median_us: float
    spread: float
    dispatches: int
    bytes: int


@dataclass(frozen=True)
class SavedVerdict:
    verdict: str
    fails: bool
    reason: str


@dataclass(frozen=True)
class SavedCase:
    case: Case
    status: str
    reason: str
    description: str
    fused: SavedTime | None
    unfused: SavedTime | None
    copy_gbps: float | None
    """Of the process that timed it. Each shard has its own."""
    plan: Plan | None
    gate: SavedVerdict | None

    @property
    def speedup(self) -> float | None:
        if self.fused and self.unfused:
            return self.unfused.median_us / self.fused.median_us
        return None

    @property
    def of_copy(self) -> float | None:
        if self.fused and self.copy_gbps:
            return self.fused.bytes / self.fused.median_us / 1e3 / self.copy_gbps
        return None


@dataclass(frozen=True)
class SavedRun:
    path: Path
    adapter: str
    driver: str
    target: str
    version: str
    date: datetime | None
    commit: str
    dirty: bool
    shard: Shard
    partial: bool
    cases: dict[str, SavedCase]
    """By name."""


def read_run(path: Path) -> SavedRun:
    document = Stored.read(path)
    if not (isinstance(document.value, dict) and {"format", "cases"} <= document.value.keys()):
        raise InputError(f"{path} is not a results file", hint="`wgslfuse bench --save` writes one")
    if (version := document["format"].count(1)) > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this wgslfuse reads up to {FORMAT}",
            hint="upgrade wgslfuse",
        )
    adapter = document["adapter"]
    cases: dict[str, SavedCase] = {}
    verdicts = document.optional("gate", _verdicts) or {}
    for entry in document["cases"].items():
        saved = _case(entry, document, verdicts)
        if cases.setdefault(str(saved.case), saved) is not saved:
            raise entry.damaged(f"repeats the case {saved.case}")
    return SavedRun(
        path=path,
        adapter=f"{adapter['device'].text()} on {adapter['backend'].text()}",
        driver=adapter.optional("driver", Stored.text) or "",
        target=document.optional("target", Stored.text) or "native",
        version=document.optional("version", Stored.text) or "",
        date=document.optional("date", _date),
        commit=document.optional("commit", Stored.text) or "",
        dirty=document.value.get("dirty") is True,
        shard=document.optional("shard", _shard) or Shard(),
        partial=document.value.get("partial") is True,
        cases=cases,
    )


def _case(entry: Stored, document: Stored, verdicts: dict[str, SavedVerdict]) -> SavedCase:
    case, status = read_case(entry), entry["status"].one_of(get_args(Status))
    fused, unfused = (
        _time(entry[name]) if status == "ok" else None for name in ("fused", "unfused")
    )
    return SavedCase(
        case=case,
        status=status,
        reason=entry.optional("reason", Stored.text) or "",
        description=entry.optional("description", Stored.text) or "",
        fused=fused,
        unfused=unfused,
        copy_gbps=document.optional("copy_gbps", Stored.positive),
        plan=entry.optional("plan", lambda plan: read_plan(plan, document["shaders"])),
        gate=verdicts.get(str(case)),
    )


def _time(entry: Stored) -> SavedTime | None:
    if (median_us := entry.optional("median_us", Stored.positive)) is None:
        return None
    spread = entry.optional("spread", Stored.number) or 0.0
    return SavedTime(median_us, spread, entry["dispatches"].count(), entry["bytes"].count(1))


def _verdicts(gate: Stored) -> dict[str, SavedVerdict]:
    return {
        str(read_case(entry)): SavedVerdict(
            entry["verdict"].text(),
            entry["fails"].value is True,
            entry.optional("reason", Stored.text) or "",
        )
        for entry in gate["cases"].items()
    }


def _date(entry: Stored) -> datetime:
    try:
        date = datetime.fromisoformat(entry.text())
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise entry.damaged("must be a date, such as 2026-01-31T12:00:00Z") from None


def _shard(entry: Stored) -> Shard:
    try:
        return Shard.parse(entry.text())
    except InputError:
        raise entry.damaged("must be I/N") from None
