"""How a case ended, for any command that goes through cases."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from wgslfuse.plan.plan import Case
from wgslfuse.support.errors import InputError, LimitError, Location, WgslfuseError

Status = Literal["ok", "skipped", "wrong", "error"]


def name_of(case: Case, shader: str) -> str:
    """Of a case's generated plans, or of one of its hand-written shaders."""
    return f"{case}/{shader}" if shader else str(case)


@dataclass
class Outcome:
    """Of a case's generated plans, or, with a `shader`, of that hand-written one."""

    case: Case
    status: Status = "ok"
    reason: str | None = None
    _: KW_ONLY
    location: Location | None = None
    shader: str = ""
    shaders: Mapping[str, Outcome] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return name_of(self.case, self.shader)

    @property
    def has_failed(self) -> bool:
        return self.status in ("wrong", "error")

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Records a failure of this case alone, so that the others go on."""
        try:
            yield
        except InputError:
            raise
        except WgslfuseError as error:
            self.status = "skipped" if isinstance(error, LimitError) else "error"
            cause = "; ".join(filter(None, (error.message, error.hint)))
            self.location = error.location
            self.reason = f"{error.location}: {cause}" if error.location else cause
        except MemoryError as error:  # Something else took it, after it was seen to be free.
            self.status = "skipped"
            self.reason = ": ".join(filter(None, ("this machine ran out of memory", str(error))))

    @property
    def failed_shaders(self) -> tuple[str, ...]:
        """Those that fail a case which has not failed by itself."""
        failed = (name for name, shader in self.shaders.items() if shader.has_failed)
        return () if self.has_failed else tuple(failed)

    @property
    def overall(self) -> tuple[Status, str | None]:
        """The one status, and its reason, that answers for a case and its shaders."""
        if not (failed := [self.shaders[name] for name in self.failed_shaders]):
            return self.status, self.reason or None
        return failed[0].status, "; ".join(f"{one.shader}: {one.reason}" for one in failed)

    def to_json(self) -> dict[str, Any]:
        status, reason = self.overall
        entry: dict[str, Any] = {
            **({} if self.shader else self.case.to_json()),
            "status": status,
            **({"reason": reason} if reason else {}),
        }
        if self.failed_shaders:
            entry["failed_shaders"] = list(self.failed_shaders)
        if self.shaders:
            entry["shaders"] = {name: shader.to_json() for name, shader in self.shaders.items()}
        return entry


def with_shaders(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Each case, followed by its hand-written shaders."""
    return [part for outcome in outcomes for part in (outcome, *outcome.shaders.values())]


def succeeded(outcomes: Sequence[Outcome]) -> bool:
    """Nothing failed, and not everything was skipped."""
    statuses = {outcome.status for outcome in with_shaders(outcomes)}
    return statuses - {"skipped"} == {"ok"}
