"""One round of a top-k: the best `k` of each row, or of each part of one."""

from dataclasses import dataclass

from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.reasons import SPLIT_ROWS, Reason
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, nominal, upper_bound
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div, floor_power_of_two, power_of_two

NARROWEST_TEAM = 64
"""Of a long row. Ranking costs the square of a team, so it is no wider than `k` needs."""
WIDEST_TEAM = 256
FEW_ROWS = 2048
"""These leave a GPU idle, so threads that hold no values join in, to rank sooner."""
VALUES = (32, 16, 8)
"""Those that a thread may take: whole loads, in any storage type."""
MAX_FINALISTS = 1600
"""What the least workgroup memory holds."""
ENTRY_BYTES = 8


@dataclass(frozen=True, eq=False)
class Selection(Domain):
    """Its anchors read integer keys. After the first round, `indices` also reads their origins."""

    noun = "a top-k"
    why_apart = Reason("own-topk", "each top-k takes its own kernel")
    streams_operands = False

    count: Extent
    length: Extent
    k: int
    team: int
    values: int
    """To each thread of a team."""
    interleaved: bool
    """Whether those lie between its neighbours'. In sorted runs, that spreads the best about."""

    @classmethod
    def of(
        cls, count: Extent, length: Extent, k: int, is_sorted: bool, target: Target
    ) -> "Selection":
        widest = min(WIDEST_TEAM, floor_power_of_two(target.max_threads))
        team = min(max(power_of_two(2 * k), NARROWEST_TEAM), widest)
        holders = power_of_two(ceil_div(upper_bound(length), VALUES[-1]))
        rankers = power_of_two(k) // 2 if nominal(count) <= FEW_ROWS else 1
        team = min(team, max(holders, rankers))
        interleaved = is_sorted or (count != 1 and length % VALUES[-1] != 0)
        fitting = [values for values in VALUES if min(k, team) * values <= MAX_FINALISTS]
        enough = [values for values in fitting if team * values >= upper_bound(length)]
        return cls(count, length, k, team, enough[-1] if enough else fitting[0], interleaved)

    @property
    def chunk(self) -> int:
        return self.team * self.values

    @property
    def is_split(self) -> bool:
        return upper_bound(self.length) > self.chunk

    @property
    def parts(self) -> Extent:
        return ceil_div(self.length, self.chunk) if self.is_split else 1

    @property
    def capacity(self) -> int:
        """Only the `k` threads with the best values can hold a finalist."""
        return min(self.k, self.team) * self.values

    def workgroup_bytes(self, teams: int) -> int:
        arrays = [ENTRY_BYTES * count for count in (self.team, 1, self.capacity, self.k)] + [4]
        return sum(16 * ceil_div(teams * size, 16) for size in arrays)  # As WebGPU counts them.

    def position_of(self, node: Node) -> Index | None:
        holds = not self.is_split and node.size == self.count * self.k
        return Var("i", node.size).index if holds else None

    @property
    def forced_cut(self) -> Reason | None:
        return SPLIT_ROWS if self.is_split else None
