"""Tiles of queries against tiles of keys, on subgroup matrices.

Each subgroup keeps some rows of q and of the sums in matrices. Its scores go through workgroup
memory for the softmax, and come back as weights in f16.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.attention.copier import Copier
from wgslfuse.compiler.kernels.attention.domain import Attention
from wgslfuse.compiler.kernels.attention.frame import Frame, Tile
from wgslfuse.compiler.kernels.attention.operands import Operand
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, named, wgsl
from wgslfuse.compiler.wgsl.halves import HALVES
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.target import MATRIX_FEATURES, SubgroupMatrix, Target
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import round_up

_TEMPLATE = Path(__file__).with_name("matrices.wgsl")


@dataclass(frozen=True)
class MatrixTiling(Tile):
    subgroups: int

    @property
    def subgroup_rows(self) -> int:
        return self.rows // self.subgroups


class Layout:
    """Of workgroup memory. Each matrix lies at a constant offset, as `matmul` explains."""

    def __init__(self, attention: Attention, tiling: MatrixTiling, matrix: SubgroupMatrix) -> None:
        self.tiling, self.matrix = tiling, matrix
        self.depth = round_up(attention.depth, matrix.k)
        self.width = round_up(attention.width, matrix.n)
        # An odd pitch puts neighbouring lines in different banks.
        self.k_pitch = self.depth // HALVES | 1
        self.v_pitch = self.width // HALVES | 1
        self.slab_pitch = tiling.keys // QUAD | 1
        self.weights_pitch = tiling.keys // HALVES | 1

    @property
    def team(self) -> int:
        """The threads that share a row."""
        return self.matrix.subgroup_size // self.tiling.subgroup_rows

    @property
    def threads(self) -> int:
        return self.tiling.subgroups * self.matrix.subgroup_size

    @property
    def bytes(self) -> int:
        operands = self.tiling.keys * (self.k_pitch + self.v_pitch)
        scores = self.tiling.rows * (self.slab_pitch + self.weights_pitch)
        return (operands + scores + 1) * WORD_BYTES

    def fits(self, target: Target) -> bool:
        tiling, matrix = self.tiling, self.matrix
        if not self.team or tiling.subgroup_rows % matrix.m:
            return False
        is_whole = tiling.keys % max(matrix.n, matrix.k, self.team * HALVES) == 0
        return is_whole and target.holds(self.threads, self.bytes)


def write_entry_point(group: Group, tiling: MatrixTiling, target: Target) -> EntryPoint:
    frame, matrix, registers = Frame(group, tiling, HALVES, target), target.subgroup_matrix, Code()
    assert matrix
    layout = Layout(frame.attention, tiling, matrix)
    writer, rows = _Writer(frame, layout), tiling.subgroup_rows
    values: dict[str, object] = {
        **vars(matrix),
        "subgroups": tiling.subgroups,
        "k_words": tiling.keys * layout.k_pitch,
        "v_words": tiling.keys * layout.v_pitch,
        "slab_words": rows * layout.slab_pitch,
        "weights_words": rows * layout.weights_pitch,
        "team_masks": [rows << bit for bit in range(layout.team.bit_length() - 1)],
        "narrow": named("narrow"),
        "own_words": range(writer.own_words),
        "own_block": writer.block,
        "own_row": writer.own_row,
        "own_word": writer.word,
        "own_slab": writer.line * layout.slab_pitch + writer.word * 2,
        "own_weights": writer.line * layout.weights_pitch + writer.word,
        "declare_sums": writer.declare_sums(),
        "load_queries": writer.load_queries(),
        "multiply_keys": writer.multiply_keys(),
        "fade_sums": writer.fade_sums(),
        "multiply_values": writer.multiply_values(),
        "finish_sums": writer.finish_sums(),
        **writer.copy(frame.k, layout.depth, layout.k_pitch, registers).values("keys"),
        **writer.copy(frame.v, layout.width, layout.v_pitch, registers).values("values"),
        "registers": registers.finished(),
    }
    return frame.entry_point(
        _TEMPLATE,
        values,
        kind="in tiles",
        detail=f"and {rows} queries to a subgroup, in subgroup matrices of {matrix.m} by {matrix.n}",
        threads=layout.threads,
        workgroup_bytes=layout.bytes,
        features=MATRIX_FEATURES,
    )


class _Writer:
    """Matrices are named by their first row in the subgroup, and their first column."""

    def __init__(self, frame: Frame, layout: Layout) -> None:
        self._frame, self._layout = frame, layout
        tiling, matrix = layout.tiling, layout.matrix
        self._keys, self._matrix = tiling.keys, matrix
        self._rows = range(0, tiling.subgroup_rows, matrix.m)
        self._cols = range(0, layout.width, matrix.n)
        thread = Var("thread", layout.threads).index
        self.block, lane = thread // matrix.subgroup_size, thread % matrix.subgroup_size
        self.own_words = tiling.keys // layout.team // HALVES
        self.line, self.word = lane % tiling.subgroup_rows, lane // tiling.subgroup_rows * self.own_words
        self.own_row = frame.first_row + self.block * tiling.subgroup_rows + self.line

    def copy(self, operand: Operand, cols: int, pitch: int, registers: Code) -> Copier:
        copier = Copier(self._layout.threads, registers)
        for key, word, held in copier.items(operand, self._keys, cols // HALVES):
            copier.fetch.line("{} = {};", held, operand.load(self._frame.first_key + key, word))
            copier.stash.line("{}_tile[{}] = {};", operand.name, key * pitch + word, held)
        return copier

    def declare_sums(self) -> Expr:
        code = Code()
        for row, col in product(self._rows, self._cols):
            code.line(f"var sums_{row}_{col}: Result;")
        return code.finished()

    def load_queries(self) -> Expr:
        """A slab at a time. They are 0 past the depth."""
        code, q, layout = Code(), self._frame.q, self._layout
        for first in range(0, layout.depth, 2 * self._keys):
            depths = range(first, min(first + 2 * self._keys, layout.depth), self._matrix.k)
            for own in range(min(2 * self.own_words, len(depths) * self._matrix.k // HALVES)):
                at = self.word * 2 + own
                word = q.load(self.own_row, at + first // HALVES)
                if not (at + first // HALVES).within(q.words):
                    word = wgsl("select(vec4u(), {}, {} < {})", word, at + first // HALVES, q.words)
                code.line("slabs[subgroup][{}] = {};", self.line * layout.slab_pitch + at, word)
            code.line("workgroupBarrier();")
            for row, k in product(self._rows, depths):
                place = self._in_slab(row, (k - first) // HALVES)
                code.line(f"let q_{row}_{k} = {_load('Left', *place)};")
            if depths.stop < layout.depth:
                code.line("workgroupBarrier();")
        return code.finished()

    def multiply_keys(self) -> Expr:
        code, pitch, keys = Code(), self._layout.k_pitch, range(0, self._keys, self._matrix.n)
        for row, key in product(self._rows, keys):
            code.line(f"var dots_{row}_{key} = Result();")
        for k, key in product(range(0, self._layout.depth, self._matrix.k), keys):
            load = _load("Right", "k_tile", key * pitch + k // HALVES, pitch, "col_major")
            code.line(f"let k_{k}_{key} = {load};")
            for row in self._rows:
                code.line(_multiply(f"q_{row}_{k}", f"k_{k}_{key}", f"dots_{row}_{key}"))
        for row, key in product(self._rows, keys):
            code.line(_store(f"dots_{row}_{key}", *self._in_slab(row, key // QUAD)))
        return code.finished()

    def multiply_values(self) -> Expr:
        code, pitch, v_pitch = Code(), self._layout.weights_pitch, self._layout.v_pitch
        for key in range(0, self._keys, self._matrix.k):
            for row in self._rows:
                load = _load("Left", "weights[subgroup]", row * pitch + key // HALVES, pitch)
                code.line(f"let w_{row}_{key} = {load};")
            for col in self._cols:
                load = _load("Right", "v_tile", key * v_pitch + col // HALVES, v_pitch)
                code.line(f"let v_{key}_{col} = {load};")
                for row in self._rows:
                    code.line(_multiply(f"w_{row}_{key}", f"v_{key}_{col}", f"sums_{row}_{col}"))
        return code.finished()

    def fade_sums(self) -> Expr:
        code = Code()
        for _, stored in self._through_slabs(code):
            code.line("fade_slab(fade);")
            code.line("workgroupBarrier();")
            for name, place in stored.items():
                code.line(f"{name} = {_load('Result', *place)};")
        code.line("workgroupBarrier();")
        return code.finished()

    def finish_sums(self) -> Expr:
        code = Code()
        for first, _ in self._through_slabs(code):
            code.line("finish_slab({}, total);", first // HALVES)
        return code.finished()

    def _through_slabs(self, code: Code) -> Iterator[tuple[int, dict[str, tuple[str, int, int]]]]:
        """Stores each slab of sums in turn. Gives its first column, and where its matrices lie."""
        for first in range(0, self._layout.width, self._keys):
            stored = {
                f"sums_{row}_{col}": self._in_slab(row, (col - first) // QUAD)
                for row, col in product(self._rows, self._cols)
                if 0 <= col - first < self._keys
            }
            if first:
                code.line("workgroupBarrier();")
            for name, place in stored.items():
                code.line(_store(name, *place))
            code.line("workgroupBarrier();")
            yield first, stored

    def _in_slab(self, row: int, word: int) -> tuple[str, int, int]:
        pitch = self._layout.slab_pitch
        return "slabs[subgroup]", row * pitch + word, pitch


def _load(type: str, array: str, offset: int, pitch: int, order: str = "row_major") -> str:
    return f"subgroupMatrixLoad<{type}, {order}>(&{array}, {offset}u, {pitch}u)"


def _store(matrix: str, array: str, offset: int, pitch: int) -> str:
    return f"subgroupMatrixStore<row_major>(&{array}, {offset}u, {matrix}, {pitch}u);"


def _multiply(left: str, right: str, sums: str) -> str:
    return f"{sums} = subgroupMatrixMultiplyAccumulate({left}, {right}, {sums});"
