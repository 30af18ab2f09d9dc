"""A scan's operand, seen as lines of `length` values, and how threads share them."""

from dataclasses import dataclass, replace

from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.compiler.wgsl.staging import MAX_STAGED, Tile
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, nominal, upper_bound
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div, floor_power_of_two, power_of_two

THREADS = 256
SLOTS = QUAD
"""Along a line, the totals of so many loads are scanned as one vector."""
NARROWEST_TEAM = 8
CHUNK_ALONG = THREADS * SLOTS * 2 * QUAD
"""A whole number of any team's steps."""
SHORTEST_CHUNK_ACROSS = 32
ENOUGH_LINES_ALONG = 256
ENOUGH_LINES_ACROSS = 1 << 18
SHORT_RUN = 16
MAX_STEPS = 1024
"""Of one loop. Mesa silently ends a thread's looping at 65,535 iterations."""


@dataclass(frozen=True, eq=False)
class Lines(Domain):
    """Of a tensor `[outer, length, inner]`. A kernel holds one, so they compare by identity."""

    noun = "a scan"
    why_apart = Reason("own-scan", "each scan takes its own kernel")
    streams_operands = False

    outer: Extent
    length: Extent
    inner: Extent
    chunk: int | None = None
    """If lines are split: the values in each part. The anchor then also reads the parts' sums."""

    @property
    def along(self) -> bool:
        """Whether a line is contiguous. If not, a thread's lanes are neighbouring lines."""
        return self.inner == 1

    @property
    def count(self) -> Extent:
        return self.outer * self.inner

    @property
    def span(self) -> Extent:
        return self.chunk or self.length

    @property
    def parts(self) -> Extent:
        return ceil_div(self.length, self.chunk) if self.chunk else 1

    def element(self, line: Index, col: Index, length: Extent) -> Index:
        return (line // self.inner * length + col) * self.inner + line % self.inner

    def position_of(self, node: Node) -> Index | None:
        return Var("i", node.size).index if node.size == self.count * self.length else None

    @property
    def is_interleaved(self) -> bool:
        """Whether a few lines alternate in memory, so that a column of them is no whole sector."""
        return isinstance(self.inner, int) and 1 < self.inner < SHORT_RUN

    @property
    def slots(self) -> int:
        """The loads that a thread makes in a step."""
        return 2 * SLOTS if self.is_interleaved else SLOTS

    def lanes(self, word: int) -> int:
        return QUAD if self.is_interleaved else word

    def tile(self, settings: "ScanSettings", lanes: int) -> Tile | None:
        """If lines would share words. Along, it holds whole lines, or else one load of each."""
        teams, threads, length = settings.teams, settings.team * settings.teams, self.length
        if self.is_interleaved:
            columns = min(self.slots, upper_bound(self.span))
            return Tile(teams * lanes, columns, nominal(self.inner), threads)
        if not self.along or length % lanes == 0 or self.count == 1:
            return None
        width = settings.team * lanes
        is_short = isinstance(length, int) and length <= min(SLOTS * width, MAX_STAGED // teams)
        return Tile(teams, nominal(length) if is_short else width, 1, threads)

    def workgroup_bytes(self, settings: "ScanSettings", lanes: int) -> int:
        team, teams, tile = settings.team, settings.teams, self.tile(settings, lanes)
        sums = WORD_BYTES * (2 * team + 1) * teams if team > 1 else 0
        return sums + (tile.workgroup_bytes if tile else 0)

    def split(self) -> "Lines":
        """Where lines are too few to fill a GPU, or too long for a loop."""
        count, length, longest = nominal(self.count), nominal(self.length), upper_bound(self.length)
        if self.along:
            chunk, step, are_few = CHUNK_ALONG, NARROWEST_TEAM * QUAD, count < ENOUGH_LINES_ALONG
            step = step if longest > length else CHUNK_ALONG // 2
        else:
            wanted = power_of_two(count * length // ENOUGH_LINES_ACROSS)
            chunk = min(max(wanted, SHORTEST_CHUNK_ACROSS), MAX_STEPS)
            step, are_few = SLOTS, count < ENOUGH_LINES_ACROSS // QUAD
        pays = are_few and length > 4 * chunk
        return replace(self, chunk=chunk) if pays or longest > MAX_STEPS * step else self


@dataclass(frozen=True)
class ScanSettings:
    """A workgroup is `teams` teams of `team` threads. Across lines, a team is one thread."""

    team: int
    teams: int


def settings_for(lines: Lines, lanes: int, target: Target) -> list[ScanSettings]:
    """The default first."""
    most = min(THREADS, floor_power_of_two(target.max_threads))
    if lines.is_interleaved:
        run = nominal(lines.inner)
        return [ScanSettings(1, max(1, threads // run) * run) for threads in (most // 4, most // 8)]
    if not lines.along:
        shares = (4, 2, 1) if lines.chunk else (2, 1, 4)
        return [ScanSettings(1, most // share) for share in shares]
    loads = ceil_div(nominal(lines.span), lanes)
    narrowest = NARROWEST_TEAM if upper_bound(lines.span) > NARROWEST_TEAM * lanes else 1
    team = min(max(power_of_two(ceil_div(loads, SLOTS)), narrowest), most)
    teams = [size for size in (team, team // 2, team * 2, team // 4) if narrowest <= size <= most]
    is_ragged = lines.length % lanes != 0
    counts = (most // 4, most // 2, most) if is_ragged else (most // 2, most)
    every = (ScanSettings(n, max(1, threads // n)) for n in teams for threads in counts)
    return [s for s in every if target.holds(s.team * s.teams, lines.workgroup_bytes(s, lanes))]
