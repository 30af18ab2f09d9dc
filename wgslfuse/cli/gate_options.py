"""The options that make `bench` a gate."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from wgslfuse.bench.shard import Shard
from wgslfuse.cli.options import Selection, bundle_options
from wgslfuse.plan.plan import Case
from wgslfuse.support.errors import InputError
from wgslfuse.support.files import user_path

if TYPE_CHECKING:
    from wgslfuse.gate.gating import Gate

GATE_SECONDS = 300.0


@dataclass(frozen=True)
class Gating:
    against: Path | None
    threshold: float
    strict: bool

    def __post_init__(self) -> None:
        if not self.against and (self.strict or _is_given("threshold")):
            raise InputError("--threshold and --strict need --against")

    def gate(
        self, selection: Selection, shard: Shard, budget: float, save: str | None
    ) -> Gate | None:
        from wgslfuse.bench.results.reading import read_run
        from wgslfuse.gate.gating import Gate

        def is_removed(case: Case) -> bool:
            return shard.holds(case) and selection.admits(case) and not selection.defines(case)

        if not self.against:
            return None
        baseline = read_run(user_path(self.against))
        if save and user_path(save).resolve() == baseline.path.resolve():
            raise InputError("--save would overwrite the baseline", hint="name another file")
        seconds = budget if _is_given("budget") else GATE_SECONDS
        return Gate(baseline, self.threshold, self.strict, seconds, is_removed, shard.count > 1)


def _is_given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is not ParameterSource.DEFAULT


def _read_threshold(_: click.Context, __: click.Parameter, text: str) -> float:
    """Always a percentage. A bare 0.05 may have been meant either way, so it is refused."""
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 < percent < math.inf:
        raise click.BadParameter(f"expected a percentage above 0, such as 5%, not '{text}'")
    if percent < 1 and "%" not in text:
        raise click.BadParameter(f"write {percent * 100:g}% or {percent:g}%, whichever you mean")
    return percent / 100


gate_options = bundle_options(
    "gating",
    Gating,
    click.option(
        "--against",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Race the plans of this saved run, and exit 3 on a regression.",
    ),
    click.option(
        "--threshold",
        default="5%",
        show_default=True,
        callback=_read_threshold,
        metavar="PERCENT",
        help="The slowdown that is a regression.",
    ),
    click.option("--strict", is_flag=True, help="An inconclusive race is a regression too."),
)
