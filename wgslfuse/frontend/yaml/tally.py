"""What running a spec's steps came to: the calls to look over for slips, and the work to bound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wgslfuse.frontend.yaml.syntax import Argument
from wgslfuse.graph.nodes import Op
from wgslfuse.support.errors import SpecError

MAX_TERMS = 250_000
"""Steps, names, numbers and operations, each as often as it is run."""


@dataclass(frozen=True)
class Applied:
    """An op that was called by name, and its arguments."""

    op: Op
    positional: Sequence[Argument | None]
    """None is the running value, which a chain step does not write."""
    keywords: Sequence[Argument]
    values: Mapping[str, object]
    """Of them all, in that order, by parameter name."""


@dataclass
class Tally:
    """What the steps of one graph have done, through all its calls and rounds."""

    calls: dict[int, Applied] = field(default_factory=dict)
    """The first from each place in the spec."""
    terms: int = 0

    def count_term(self) -> None:
        self.terms += 1
        if self.terms > MAX_TERMS:
            raise SpecError(f"calls and rounds may come to {MAX_TERMS:,} terms at most")
