"""How one reduce kernel's work is divided among threads."""

from dataclasses import dataclass
from math import gcd

from wgslfuse.compiler.kernels.reduce.rows import BlockRows, Rows
from wgslfuse.compiler.kernels.reduce.walk import Access, Walk
from wgslfuse.compiler.wgsl.hardware import WARP
from wgslfuse.compiler.wgsl.staging import MAX_STAGED, Tile
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.symbolic.dynamic import Extent, always_le, nominal, upper_bound
from wgslfuse.symbolic.shapes import ceil_div, floor_power_of_two, round_up

SHORT_RUN_WORDS = 16
STAGED_COLUMNS = 16
"""Of a row in one tile, so that its stores fill a sector."""
DEALT_MEMBERS = 8
"""Of a block's team, so many are neighbours. Then come other teams, which read the same vectors."""


@dataclass(frozen=True)
class ReduceSettings:
    """A workgroup is `teams` teams of `team` threads."""

    team: int
    teams: int
    unroll: int
    """The loads that a thread makes in one step."""
    shuffles: bool


@dataclass(frozen=True)
class Schedule(ReduceSettings):
    """A team works on one row at a time, or on one stack of rows.

    Across rows, a thread's lanes are neighbouring rows, so a team works on `lanes` of them.
    """

    walk: Walk

    @property
    def rows(self) -> Rows:
        return self.walk.rows

    @property
    def lanes(self) -> int:
        return self.walk.lanes

    @property
    def threads(self) -> int:
        return self.team * self.teams

    @property
    def shuffle_width(self) -> int:
        """How many of a team join their results by shuffles, where subgroups are that wide."""
        return gcd(self.team, WARP) if self.shuffles else 1

    @property
    def neighbours(self) -> tuple[int, int]:
        """Threads go over so many members of a team, then so many teams, and then over the rest."""
        if self.deals:
            members = gcd(self.team, DEALT_MEMBERS)
            return members, gcd(self.teams, WARP // members)
        if self.rows.along and not self.walk.interleaves:
            return self.team, 1
        return 1, gcd(self.teams, teams_in_a_short_run(self.walk) or self.teams)

    @property
    def deals(self) -> bool:
        """Whether each member folds and stores other rows of a stack, where one would do all."""
        is_block = isinstance(self.rows, BlockRows) and self.rows.along
        return is_block and self.team > 1 and not self.shuffles

    @property
    def partials_bytes(self) -> int:
        """For each type that teams fold. As WebGPU counts a variable, it is a multiple of 16."""
        if self.deals:
            return round_up(4 * self.teams * self.rows.stack * (self.team + 1), 16)
        return round_up(self.threads * (4 if self.rows.along else 4 * QUAD), 16) * (self.team > 1)

    @property
    def tile(self) -> Tile | None:
        """It holds whole rows, or else the columns of a few loads."""
        if not (run := self.walk.staged_run):
            return None
        rows, columns = self.stacks_per_workgroup, upper_bound(self.rows.length)
        # Short rows are worth a larger tile, since only whole ones are stored as words.
        most = 2 * MAX_STAGED if run == 1 and columns < WARP else MAX_STAGED
        if not self.is_resident or rows * columns > most:
            wanted = max(MAX_STAGED // rows, 1 if self.rows.along else STAGED_COLUMNS)
            loads = floor_power_of_two(wanted // self.load_columns)
            columns = self.load_columns * (loads if self.is_resident else gcd(loads, self.unroll))
        is_within = isinstance(run, int) and rows % run == 0
        return Tile(rows, columns, nominal(run) if is_within else rows, self.threads)

    @property
    def load_columns(self) -> int:
        """The columns that a team covers with one load each."""
        return self.team * (self.lanes if self.rows.along else self.walk.taps)

    @property
    def step_columns(self) -> int:
        return self.load_columns * self.unroll

    @property
    def is_resident(self) -> bool:
        """One step covers all, so values stay in registers from one stage to the next."""
        return always_le(self.walk.span, self.step_columns)

    @property
    def stacks_per_workgroup(self) -> int:
        return self.teams * (1 if self.rows.along else self.lanes)

    @property
    def workgroups_per_part(self) -> Extent:
        return ceil_div(self.rows.stacks, self.stacks_per_workgroup)

    def __str__(self) -> str:
        rows, walk = self.rows, self.walk
        if rows.chunk:
            holding = f"each split over {rows.parts:,} workgroups, into f32 partials"
        else:
            holding = "held in registers" if self.is_resident else "streamed in a loop"
        together = min(self.stacks_per_workgroup, upper_bound(rows.stacks)) * rows.stack
        share = "a row" if rows.stack == 1 else f"{rows.stack} rows that share their loads,"
        is_along = (rows.along and not walk.interleaves) or walk.is_short
        order = "strided" if walk.strides else "coalesced"
        return (
            f"{rows.count:,} row{'s' * (rows.count != 1)} of {rows.length:,}, {holding}; "
            f"{self.team} thread{'s' * (self.team > 1)} to {share} and "
            f"{together} to a workgroup; "
            f"{walk.access.value}, {order} {'along the row' if is_along else 'across rows'}"
            f"{f', {walk.taps} taps at a time' if walk.taps > 1 else ''}"
            f"{'; stored by way of workgroup memory' if walk.staged_run else ''}"
        )


def teams_in_a_short_run(walk: Walk) -> int | None:
    """If a few teams take all of a run across rows, and the next column follows it."""
    if walk.interleaves:
        return nominal(walk.run)
    is_plain = walk.access is Access.WORDS and walk.rows.stack == walk.taps == 1
    if is_plain and not walk.is_short and upper_bound(walk.run) < SHORT_RUN_WORDS * walk.lanes:
        return nominal(walk.run) // walk.lanes
    return None
