"""How a case ended, for any command that goes through cases."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from wgslfuse.core.errors import InputError, LimitError, WgslfuseError
from wgslfuse.core.plan import Case

Status = Literal["ok", "skipped", "wrong", "error"]


@dataclass
class Outcome:
    case: Case
    status: Status = "ok"
    reason: str | None = None

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Records a failure of this case alone, so that the others go on."""
        try:
            yield
        except InputError:
            raise
        except WgslfuseError as error:
            self.status = "skipped" if isinstance(error, LimitError) else "error"
            self.reason = "; ".join(filter(None, (error.message, error.hint)))
        except MemoryError:
            self.status, self.reason = "skipped", "this machine has too little memory for it"

    def to_json(self) -> dict[str, Any]:
        return {
            **self.case.to_json(),
            "status": self.status,
            **({"reason": self.reason} if self.reason else {}),
        }


def succeeded(outcomes: Sequence[Outcome]) -> bool:
    """Nothing failed, and not everything was skipped."""
    statuses = {outcome.status for outcome in outcomes}
    return statuses - {"skipped"} == {"ok"}
