"""A results document, read back."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from wgslfuse.bench.shard import Shard
from wgslfuse.plan.manifest import read_case, read_plan
from wgslfuse.plan.outcome import Status, name_of
from wgslfuse.plan.plan import Case, Plan
from wgslfuse.plan.target import SHADER_F16, WEB
from wgslfuse.support.errors import InputError, printable
from wgslfuse.support.stored_json import Stored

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
    """A case's generated plans, or, with a `shader`, that hand-written one beside them."""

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
    shader: str = ""
    handwritten: SavedTime | None = None

    @property
    def name(self) -> str:
        return name_of(self.case, self.shader)

    @property
    def time(self) -> SavedTime | None:
        """Of `plan`."""
        return self.handwritten if self.shader else self.fused

    @property
    def speedup(self) -> float | None:
        if self.time and self.unfused:
            return self.unfused.median_us / self.time.median_us
        return None

    @property
    def of_copy(self) -> float | None:
        if self.time and self.copy_gbps:
            return self.time.bytes / self.time.median_us / 1e3 / self.copy_gbps
        return None


@dataclass(frozen=True)
class SavedRun:
    path: Path
    adapter: str
    driver: str
    target: str
    features: tuple[str, ...]
    """Those that a web run opted into."""
    version: str
    date: datetime | None
    commit: str
    dirty: bool
    shard: Shard
    partial: bool
    cases: dict[str, SavedCase]
    """By name. Each hand-written shader has an entry of its own, after its case's."""

    @property
    def full_target(self) -> str:
        return "+".join((self.target, *self.features))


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
        generated = _case(entry, document, verdicts)
        for saved in (generated, *_shaders(entry, document, verdicts, generated)):
            if cases.setdefault(saved.name, saved) is not saved:
                raise entry.damaged(f"repeats the case {saved.name}")
    target = document.optional("target", Stored.text) or "native"
    return SavedRun(
        path=path,
        adapter=f"{adapter['device'].text()} on {adapter['backend'].text()}",
        driver=adapter.optional("driver", Stored.text) or "",
        target=target,
        features=_features(document, cases.values()) if target == WEB.name else (),
        version=document.optional("version", Stored.text) or "",
        date=document.optional("date", _date),
        commit=document.optional("commit", Stored.text) or "",
        dirty=document.value.get("dirty") is True,
        shard=document.optional("shard", _shard) or Shard(),
        partial=document.value.get("partial") is True,
        cases=cases,
    )


def _features(document: Stored, cases: Iterable[SavedCase]) -> tuple[str, ...]:
    """A file that does not list them shows them in its f16 form and its generated plans."""
    if listed := document.optional("features", Stored.items):
        return tuple(sorted(map(Stored.text, listed)))
    plans = [saved.plan for saved in cases if saved.plan and not saved.shader]
    found = {feature for plan in plans for feature in plan.required_features}
    if document.optional("f16_form", Stored.text) == SHADER_F16:
        found.add(SHADER_F16)
    return tuple(sorted(found))


def _case(entry: Stored, document: Stored, verdicts: dict[str, SavedVerdict]) -> SavedCase:
    case, status = read_case(entry), entry["status"].one_of(get_args(Status))
    reason = entry.optional("reason", Stored.text) or ""
    if entry.optional("failed_shaders", Stored.items):  # Their own entries carry the blame.
        status, reason = "ok", ""
    fused, unfused = (
        _time(entry[name]) if status == "ok" else None for name in ("fused", "unfused")
    )
    return SavedCase(
        case=case,
        status=status,
        reason=reason,
        description=entry.optional("description", Stored.text) or "",
        fused=fused,
        unfused=unfused,
        copy_gbps=document.optional("copy_gbps", Stored.positive),
        plan=_plan(entry, document),
        gate=verdicts.get(str(case)),
    )


def _shaders(
    case: Stored, document: Stored, verdicts: dict[str, SavedVerdict], generated: SavedCase
) -> Iterator[SavedCase]:
    for name, entry in _by_shader(case):
        status = entry["status"].one_of(get_args(Status))
        yield replace(
            generated,
            status=status,
            reason=entry.optional("reason", Stored.text) or "",
            plan=_plan(entry, document),
            gate=verdicts.get(name_of(generated.case, name)),
            shader=name,
            handwritten=_time(entry) if status == "ok" else None,
        )


def _by_shader(case: Stored) -> list[tuple[str, Stored]]:
    shaders = case.optional("shaders", lambda found: found.fields) or {}
    return [(printable(name), entry) for name, entry in shaders.items()]


def _plan(entry: Stored, document: Stored) -> Plan | None:
    return entry.optional("plan", lambda plan: read_plan(plan, document["shaders"]))


def _time(entry: Stored) -> SavedTime | None:
    if (median_us := entry.optional("median_us", Stored.positive)) is None:
        return None
    spread = entry.optional("spread", Stored.number) or 0.0
    return SavedTime(median_us, spread, entry["dispatches"].count(), entry["bytes"].count(1))


def _verdicts(gate: Stored) -> dict[str, SavedVerdict]:
    return {
        name_of(read_case(case), shader): SavedVerdict(
            entry["verdict"].text(),
            entry["fails"].value is True,
            entry.optional("reason", Stored.text) or "",
        )
        for case in gate["cases"].items()
        for shader, entry in (("", case), *_by_shader(case))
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
