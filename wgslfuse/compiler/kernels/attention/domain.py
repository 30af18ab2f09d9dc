"""Attention, seen as `batch` problems in which `rows` queries share `keys` keys and values."""

from dataclasses import dataclass

from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.compiler.kernels.attention.steps import Steps
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.dtypes import DType
from wgslfuse.symbolic.dynamic import Extent, nominal, upper_bound
from wgslfuse.symbolic.index import Index, Var, broadcast_index
from wgslfuse.symbolic.shapes import Shape, ceil_div, nominal_shape, round_up

MAX_HEAD_SIZE = 256
"""A workgroup keeps whole rows of the result in its registers."""
_WIDEST_WORD = DType.F16.per_word
_LARGE_TILE = 128

SPLIT_KEYS = Reason("split-keys", "its keys are split over workgroups, which cannot meet")


@dataclass(frozen=True)
class Stack:
    """How q, k or v lies: as matrices, with a line for each query or key."""

    rows: Shape
    """Those of the product that reads it."""
    own: Shape
    """Its axes before the last two. They broadcast to all of `rows` but the last."""
    size: Extent
    line_stride: Extent
    col_stride: Extent

    def position(self, row: Index, line: Index, col: Index) -> Index:
        """In the matrix that a row of the scores reads."""
        matrix = broadcast_index(row, self.rows, (*self.own, 1))
        return matrix * self.size + line * self.line_stride + col * self.col_stride


@dataclass(frozen=True)
class Work:
    """All that decides a kernel's settings, at the size being built."""

    batch: int
    rows: int
    keys: int
    most_keys: int
    depth: int
    width: int
    hidden: float
    """The share of the scores that `causal` hides."""


class _OwnKernel(Domain):
    """A kernel holds one, so they compare by identity."""

    noun = "attention"
    why_apart = Reason("own-attention", "each attention takes its own kernel")
    streams_operands = False


@dataclass(frozen=True, eq=False)
class Attention(_OwnKernel):
    """Its anchor reads q, k, v, and then the other operands of `steps`."""

    batch: Extent
    heads: Extent
    """Of queries, to one of keys."""
    queries: Extent
    keys: Extent
    depth: int
    """Of a query and of a key."""
    width: int
    """Of a value."""
    stacks: tuple[Stack, Stack, Stack]
    steps: Steps
    causal: bool
    parts: Extent = 1
    """The workgroups that one query's keys are split over."""

    @property
    def rows(self) -> Extent:
        """They go query by query, so that under `causal` neighbours see nearly the same keys."""
        return self.heads * self.queries

    @property
    def work(self) -> Work:
        batch, rows, queries, keys = nominal_shape((self.batch, self.rows, self.queries, self.keys))
        seeing = min(queries, keys)
        seen = (seeing * keys - seeing * (seeing - 1) // 2) / (queries * keys)
        hidden = 1 - seen if self.causal else 0
        return Work(batch, rows, keys, upper_bound(self.keys), self.depth, self.width, hidden)

    @property
    def is_split(self) -> bool:
        return self.parts != 1

    @property
    def peak_col(self) -> int:
        """A part's row holds its sums, and from here the peak and the total of its weights."""
        return round_up(self.width, _WIDEST_WORD)

    @property
    def part_pitch(self) -> int:
        return self.peak_col + _WIDEST_WORD

    def __str__(self) -> str:
        text = (
            f"{self.rows:,} {'query' if self.rows == 1 else 'queries'} against {self.keys:,} keys"
        )
        if self.batch != 1:
            text = f"{self.batch:,} batches of {text}"
        if self.causal:
            text += ", less those that causal hides"
        return text + f", split over {self.parts:,} workgroups" * self.is_split

    def row_of_scores(self, row: Index) -> Index:
        """Where a row of this workgroup's batch lies among all rows, as the user sees them."""
        head = Var("batch", self.batch).index * self.heads + row % self.heads
        return head * self.queries + row // self.heads

    def in_parts(self, row: Index) -> Index:
        """Where such a row starts, in the part that the WGSL variable `part` numbers."""
        return (Var("part", self.parts).index * (self.batch * self.rows) + row) * self.part_pitch

    def position_in(self, name: str, line: Index, col: Index) -> Index:
        """A line of q is a row, and one of k or v is a key."""
        stack = self.stacks["qkv".index(name)]
        if name != "q":
            return stack.position(self.row_of_scores(Index()), line, col)
        row = self.row_of_scores(line)
        return stack.position(row, row % stack.rows[-1], col)

    def position_of(self, node: Node) -> Index | None:
        return None if self.is_split else self.position_in_result(node)

    def position_in_result(self, node: Node) -> Index | None:
        """A kernel holds values with one element for each element of the result."""
        size = self.batch * self.rows * self.width
        return Var("i", size).index if node.size == size else None

    @property
    def forced_cut(self) -> Reason | None:
        return SPLIT_KEYS if self.is_split else None

    def operand_reuse(self, position: int) -> int:
        """A mask or a bias is never worth storing: it may be as large as the scores."""
        lines = (self.keys, self.rows, self.rows)
        return ceil_div(nominal(lines[position]), _LARGE_TILE) if position < len(lines) else 1

    @property
    def flops(self) -> int:
        work = self.work
        scores = round(work.batch * work.rows * work.keys * (1 - work.hidden))
        return 2 * scores * (work.depth + work.width)


@dataclass(frozen=True, eq=False)
class MatrixAttention(Attention):
    """One that runs on subgroup matrices."""

    rounds_operands_to = DType.F16


@dataclass(frozen=True, eq=False)
class FewQueries(Attention):
    """One whose time goes to reading its keys and values."""

    flops = 0

    def operand_reuse(self, position: int) -> int:
        return super().operand_reuse(position) if position else nominal(self.parts)


@dataclass(frozen=True, eq=False)
class ShortCache(Attention):
    """So few queries and keys that a workgroup to each query beats a split, which needs a merge."""

    flops = 0

    def operand_reuse(self, position: int) -> int:
        """Every team of a workgroup loads its query."""
        return nominal(self.rows if position else self.keys) if position < len(self.stacks) else 1


@dataclass(frozen=True, eq=False)
class SmallProblems(Attention):
    """Many, each too small for a workgroup. Their time goes to reading too."""

    flops = 0


@dataclass(frozen=True, eq=False)
class Merge(_OwnKernel):
    """Its anchor reads the parts of a split attention."""

    split: Attention

    def position_of(self, node: Node) -> Index | None:
        return self.split.position_in_result(node)
