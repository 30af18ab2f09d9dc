"""Where a kernel's operands and results lie in its workgroup memory.

That memory is an array of equal blocks of words, and each matrix lies within one block. So a
subgroup picks its matrix by the block alone, at a constant offset. This matters: any other offset
gets a bounds check that also hides the stride, and the driver then loads an element at a time.
"""

from dataclasses import dataclass, replace

from wgslfuse.compiler.kernels.matmul.tiles import Tile
from wgslfuse.compiler.wgsl.halves import HALVES
from wgslfuse.compiler.wgsl.hardware import WORD_BANKS
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.target import SubgroupMatrix
from wgslfuse.symbolic.index import Index

Place = tuple[Index, Index]
"""A block, and a word in it."""

MAX_STAGED = 32
"""Sums that a thread finishes at once, unless one row of matrices has more."""


@dataclass(frozen=True)
class MatrixTiling(Tile):
    """The tile is divided among a grid of subgroups. Each keeps its sums in matrices."""

    subgroups_down: int
    subgroups_across: int

    @property
    def subgroups(self) -> int:
        return self.subgroups_down * self.subgroups_across

    @property
    def subgroup_rows(self) -> int:
        return self.rows // self.subgroups_down

    @property
    def subgroup_cols(self) -> int:
        return self.cols // self.subgroups_across


@dataclass(frozen=True)
class Panel:
    """What one block holds: `outer` by `inner` elements, where neighbours differ in `inner`."""

    outer: int
    inner: int
    per_word: int
    padding: int
    """Words after each run, so that the runs of a matrix lie in different banks."""

    @property
    def pitch(self) -> int:
        return self.inner // self.per_word + self.padding

    @property
    def words(self) -> int:
        return self.outer * self.pitch

    def word_at(self, outer: Index, inner: Index) -> Index:
        return outer * self.pitch + inner // self.per_word


@dataclass(frozen=True)
class OperandBlocks:
    """One step of an operand, in f16. It lies as in its buffer, since a matrix loads either way."""

    lines: int
    lines_in_a_block: int
    depth: int
    along_depth: bool
    first_block: int

    @property
    def end(self) -> int:
        return self.first_block + self.lines // self.lines_in_a_block

    @property
    def panel(self) -> Panel:
        sides = self.lines_in_a_block, self.depth
        outer, inner = sides if self.along_depth else sides[::-1]
        return Panel(outer, inner, HALVES, padding=1 - inner // HALVES % 2)

    def place(self, line: Index, k: Index) -> Place:
        within = line % self.lines_in_a_block
        word = self.panel.word_at(*((within, k) if self.along_depth else (k, within)))
        return line // self.lines_in_a_block + self.first_block, word


@dataclass(frozen=True)
class Slab:
    """Some `rows` of each subgroup's sums, in f32, in a block to a subgroup."""

    rows: int
    tiling: MatrixTiling
    by_columns: bool
    """Where rows are no whole words, a thread's lanes go down, so that single stores coalesce."""

    @property
    def count(self) -> int:
        return self.tiling.subgroup_rows // self.rows

    @property
    def panel(self) -> Panel:
        if self.by_columns:
            return Panel(self.tiling.subgroup_cols, self.rows, QUAD, padding=1)
        return Panel(self.rows, self.tiling.subgroup_cols, QUAD, padding=2)

    def place(self, down: Index, row: Index, col: Index) -> Place:
        """Of a `row` in the slab of the subgroups at `down`, and a column of the tile."""
        across, within = col // self.tiling.subgroup_cols, col % self.tiling.subgroup_cols
        word = self.panel.word_at(*((within, row) if self.by_columns else (row, within)))
        return down * self.tiling.subgroups_across + across, word


@dataclass(frozen=True)
class Layout:
    """Slabs take the operands' place, once the last step is multiplied."""

    a: OperandBlocks
    b: OperandBlocks
    slab: Slab

    @classmethod
    def of(
        cls,
        tiling: MatrixTiling,
        matrix: SubgroupMatrix,
        along_depth: tuple[bool, bool],
        fills_words: bool,
    ) -> "Layout":
        side = min(tiling.subgroup_rows, tiling.subgroup_cols)
        a = OperandBlocks(tiling.rows, max(side, matrix.m), tiling.depth, along_depth[0], 0)
        b = OperandBlocks(tiling.cols, max(side, matrix.n), tiling.depth, along_depth[1], a.end)
        layout = cls(a, b, Slab(matrix.m, tiling, by_columns=not fills_words))
        while layout.slab.count > 1:
            taller = replace(layout, slab=replace(layout.slab, rows=2 * layout.slab.rows))
            staged = taller.slab.rows * tiling.subgroup_cols // matrix.subgroup_size
            if staged > MAX_STAGED or taller.bytes > layout.bytes:
                break
            layout = taller
        return layout

    @property
    def blocks(self) -> int:
        return max(self.b.end, self.slab.tiling.subgroups)

    @property
    def block_words(self) -> int:
        """Blocks start half of the banks apart, for threads that write into two at once."""
        words = max(part.panel.words for part in (self.a, self.b, self.slab))
        return words + (WORD_BANKS // 2 - words) % WORD_BANKS

    @property
    def bytes(self) -> int:
        return self.blocks * self.block_words * WORD_BYTES
