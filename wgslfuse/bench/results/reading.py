"""A saved run, read back as reports and the gate see it: a flat list of what was timed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from wgslfuse.bench.results.model import FORMAT, CaseEntry, Document, Figures, FindingEntry
from wgslfuse.bench.shard import Shard
from wgslfuse.bench.timing.sampling import times_the_floor
from wgslfuse.plan import manifest
from wgslfuse.plan.outcome import Status, name_of
from wgslfuse.plan.plan import Case, Plan
from wgslfuse.plan.target import SHADER_F16, WEB
from wgslfuse.runtime.engines import adapter_name
from wgslfuse.support.errors import InputError, abridged, printable
from wgslfuse.support.stored_json import read_json

_UPGRADE = "upgrade wgslfuse"


@dataclass(frozen=True)
class SavedCase:
    """A case's generated plans, or, with a `shader`, that hand-written one beside them.

    It holds only figures that have times.
    """

    case: Case
    status: Status
    reason: str
    description: str
    fused: Figures | None
    unfused: Figures | None
    copy_gbps: float | None
    """Of the process that timed it. Each shard has its own."""
    plan: Plan | None
    gate: FindingEntry | None = None
    shader: str = ""
    handwritten: Figures | None = None
    floor_bytes: int | None = None

    @property
    def name(self) -> str:
        return name_of(self.case, self.shader)

    @property
    def why(self) -> str:
        """For its verdict if it has one, and otherwise for its status."""
        return (self.gate.reason or "") if self.gate else self.reason

    @property
    def time(self) -> Figures | None:
        """Of `plan`."""
        return self.handwritten if self.shader else self.fused

    @property
    def speedup(self) -> float | None:
        if self.time and self.unfused:
            return self.unfused.median_us / self.time.median_us
        return None

    @property
    def gflops(self) -> float | None:
        if self.time and self.time.tile_flops:
            return self.time.tile_flops / self.time.median_us / 1e3
        return None

    @property
    def of_copy(self) -> float | None:
        if self.time and self.copy_gbps:
            return self.time.bytes / self.time.median_us / 1e3 / self.copy_gbps
        return None

    @property
    def vs_floor(self) -> float | None:
        if self.time and self.copy_gbps and self.floor_bytes:
            return times_the_floor(self.time.median_us, self.floor_bytes, self.copy_gbps)
        return None


@dataclass(frozen=True)
class SavedRun:
    path: Path
    document: Document
    date: datetime | None
    """In UTC."""
    shard: Shard
    partial: bool
    cases: dict[str, SavedCase]
    """By name. Each hand-written shader has an entry of its own, after its case's."""
    findings: dict[str, FindingEntry]
    """The gate's, by name: also of cases that were not run."""

    @property
    def adapter(self) -> str:
        entry = self.document.adapter
        return adapter_name(entry.device, entry.backend, entry.engine)

    @property
    def commit(self) -> str:
        return self.document.commit if isinstance(self.document.commit, str) else ""

    @property
    def target(self) -> str:
        """With the features that a web run opted into, as in `web+subgroups`."""
        document = self.document
        if document.target != WEB.name:
            return document.target or "native"
        # A file that does not list them shows them in its f16 form and its generated plans.
        shown = {f for case in document.cases if case.plan for f in case.plan.required_features}
        if document.f16_form == SHADER_F16:
            shown.add(SHADER_F16)
        return "+".join([WEB.name, *sorted(document.features or shown)])


def read_run(path: Path) -> SavedRun:
    match stored := read_json(path):
        case {"format": int(version), "cases": _} if version > FORMAT:
            fault = f"{path} has format {version}, and this wgslfuse reads up to {FORMAT}"
            raise InputError(fault, hint=_UPGRADE)
        case {"format": _, "cases": _}:
            try:
                return _run(path, msgspec.convert(_safe(stored), Document))
            except (msgspec.ValidationError, RecursionError, OverflowError) as error:
                raise _damaged(path, str(error)) from None
    raise InputError(f"{path} is not a results file", hint="`wgslfuse bench --save` writes one")


def _damaged(path: Path, fault: str) -> InputError:
    return InputError(f"{path} is damaged: {abridged(fault)}")


def _safe(stored: dict[str, Any]) -> dict[str, Any]:
    """With all of its text fit to print, but for the WGSL, which needs its line breaks."""
    safe = dict(_printable(stored))
    if isinstance(shaders := stored.get("shaders"), dict):
        safe["shaders"] = {
            printable(key): code.encode(errors="replace").decode() if type(code) is str else code
            for key, code in shaders.items()
        }
    return safe


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(zip(map(printable, value), map(_printable, value.values()), strict=True))
    if isinstance(value, list):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value


def _run(path: Path, document: Document) -> SavedRun:
    findings = document.gate.findings if document.gate else {}
    cases: dict[str, SavedCase] = {}
    for i, entry in enumerate(document.cases):
        for plan in filter(None, [entry.plan, *(shader.plan for shader in entry.shaders.values())]):
            if plan.format > manifest.FORMAT:
                raise InputError(f"{path} holds a plan from a newer wgslfuse", hint=_UPGRADE)
            if any(d.shader not in (document.shaders or {}) for d in plan.dispatches):
                raise _damaged(path, f"A plan's code is not in `$.shaders` - at `$.cases[{i}]`")
        for saved in _saved_cases(entry, document):
            if saved.name in cases:
                raise _damaged(path, f"It repeats the case {saved.name} - at `$.cases[{i}]`")
            cases[saved.name] = replace(saved, gate=findings.get(saved.name))
    try:
        shard = Shard.parse(document.shard or "1/1")
    except InputError:
        raise _damaged(path, "Expected I/N, with I from 1 to N - at `$.shard`") from None
    date = document.date and document.date.astimezone(UTC)
    return SavedRun(path, document, date, shard, bool(document.partial), cases, findings)


def _saved_cases(entry: CaseEntry, document: Document) -> Iterator[SavedCase]:
    sources = document.shaders or {}
    # Failed shaders carry the blame in their own entries.
    status, reason = ("ok", None) if entry.failed_shaders else (entry.status, entry.reason)
    generated = SavedCase(
        case=entry.case,
        status=status,
        reason=reason or "",
        description=entry.description or "",
        fused=_if_timed(entry.fused, status),
        unfused=_if_timed(entry.unfused, status),
        copy_gbps=document.copy_gbps,
        plan=entry.plan.to_plan(sources) if entry.plan else None,
        floor_bytes=entry.floor_bytes,
    )
    yield generated
    for name, shader in entry.shaders.items():
        yield replace(
            generated,
            status=shader.status,
            reason=shader.reason or "",
            plan=shader.plan.to_plan(sources) if shader.plan else None,
            shader=name,
            handwritten=_if_timed(shader, shader.status),
        )


def _if_timed(figures: Figures | None, status: Status) -> Figures | None:
    return figures if figures and figures.median_us and status == "ok" else None
