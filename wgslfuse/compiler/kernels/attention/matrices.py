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
from wgslfuse.compiler.kernels.attention.domain import Work
from wgslfuse.compiler.kernels.attention.frame import Frame
from wgslfuse.compiler.kernels.attention.tile import Tile
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, named, wgsl
from wgslfuse.compiler.wgsl.halves import HALVES
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.target import MATRIX_FEATURES, SubgroupMatrix, Target
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div, round_up

_TEMPLATE = Path(__file__).with_name("matrices.wgsl")

_Place = tuple[str, int, int]
"""Of a matrix: its array, and its offset and pitch in words."""


@dataclass(frozen=True)
class MatrixTiling(Tile):
    """Subgroups side by side make a *band*. They share its rows, and divide its keys and columns.

    That takes more registers for q, and fewer loads of k and v.
    """

    bands: int
    subgroups_across: int

    @property
    def subgroups(self) -> int:
        return self.bands * self.subgroups_across

    @property
    def band_rows(self) -> int:
        return self.rows // self.bands

    @property
    def subgroup_keys(self) -> int:
        return self.keys // self.subgroups_across


class Layout:
    """Of workgroup memory. A subgroup picks a block of each array, and then a constant offset.

    Any other offset gets a bounds check that hides the pitch, and the driver loads single elements.
    """

    def __init__(self, work: Work, tiling: MatrixTiling, matrix: SubgroupMatrix) -> None:
        self.tiling, self.matrix = tiling, matrix
        self.threads = tiling.subgroups * matrix.subgroup_size
        self.team = self.threads // tiling.rows
        """The threads that share a row."""
        self.depth = round_up(work.depth, matrix.k)
        self.subgroup_cols = round_up(ceil_div(work.width, tiling.subgroups_across), matrix.n)
        # An odd pitch puts neighbouring lines in different banks.
        self.k_pitch = self.depth // HALVES | 1
        self.v_pitch = self.subgroup_cols // HALVES | 1
        self.slab_pitch = tiling.subgroup_keys // QUAD | 1
        self.weights_pitch = tiling.keys // HALVES | 1

    @property
    def bytes(self) -> int:
        across = self.tiling.subgroups_across
        operands = self.tiling.keys * (self.k_pitch + across * self.v_pitch)
        scores = self.tiling.rows * (across * self.slab_pitch + self.weights_pitch)
        return (operands + scores + 1) * WORD_BYTES

    @property
    def registers(self) -> int:
        """In a thread, for q, the sums, the scores, and the next tiles."""
        tiling, across = self.tiling, self.tiling.subgroups_across
        matrices = tiling.band_rows * (self.depth // 2 + self.subgroup_cols + tiling.subgroup_keys)
        fetched = tiling.keys * (self.depth + across * self.subgroup_cols) // 2
        return matrices // self.matrix.subgroup_size + fetched // self.threads

    def fits(self, target: Target) -> bool:
        tiling, matrix, across = self.tiling, self.matrix, self.tiling.subgroups_across
        if not across <= self.team <= matrix.subgroup_size or tiling.band_rows % matrix.m:
            return False
        is_whole = (
            tiling.keys
            % max(across * matrix.n, across * matrix.k // 2, matrix.k, self.team * HALVES)
            == 0
        )
        return is_whole and target.holds(self.threads, self.bytes)


def write_entry_point(group: Group, tiling: MatrixTiling, target: Target) -> EntryPoint:
    frame, matrix, registers = Frame(group, HALVES, target), target.subgroup_matrix, Code()
    assert matrix
    layout = Layout(frame.attention.work, tiling, matrix)
    writer, rows = _Writer(frame, layout), tiling.band_rows
    values: dict[str, object] = {
        **tiling.place(frame.attention),
        **vars(matrix),
        "subgroups": tiling.subgroups,
        "bands": tiling.bands,
        "subgroups_across": tiling.subgroups_across,
        "k_words": tiling.subgroup_keys * layout.k_pitch,
        "v_words": tiling.keys * layout.v_pitch,
        "slab_words": rows * layout.slab_pitch,
        "weights_words": rows * layout.weights_pitch,
        "narrow": named("narrow"),
        **writer.seat(),
        "declare_sums": writer.declare_sums(),
        "load_queries": writer.load_queries(),
        "multiply_keys": writer.multiply_keys(),
        "fade_sums": writer.fade_sums(),
        "multiply_values": writer.multiply_values(),
        "finish_sums": writer.finish_sums(),
        **writer.copy_keys(registers).values("keys"),
        **writer.copy_values(registers).values("values"),
        "registers": registers.finished(),
    }
    return frame.entry_point(
        _TEMPLATE,
        values,
        kind="in tiles",
        workgroups=tiling.workgroups(frame.attention),
        detail=f"{tiling}, and {rows} by {tiling.subgroup_keys} scores to a subgroup, "
        f"in subgroup matrices of {matrix.m} by {matrix.n}",
        threads=layout.threads,
        workgroup_bytes=layout.bytes,
        features=MATRIX_FEATURES,
    )


class _Writer:
    """Matrices are named by their first row and column among the subgroup's."""

    def __init__(self, frame: Frame, layout: Layout) -> None:
        self._frame, self._layout = frame, layout
        self._tiling, self._matrix = tiling, matrix = layout.tiling, layout.matrix
        self._first_key = tiling.first_key(frame.attention)
        self._rows = range(0, tiling.band_rows, matrix.m)
        self._cols = range(0, layout.subgroup_cols, matrix.n)

        thread, across = Var("thread", layout.threads).index, tiling.subgroups_across
        subgroup, lane = thread // matrix.subgroup_size, thread % matrix.subgroup_size
        self._apart = matrix.subgroup_size // layout.team
        self._words = tiling.keys // layout.team // HALVES
        self._band, self._word = subgroup // across, lane // self._apart * self._words
        self._line = subgroup % across * self._apart + lane % self._apart
        self._row = tiling.first_row(frame.attention) + self._band * tiling.band_rows + self._line
        slab_words = tiling.subgroup_keys // HALVES
        self._side, self._word_in_slab = self._word // slab_words, self._word % slab_words
        self._slab = self._band * across + self._side
        self._in_own_slab = self._line * layout.slab_pitch + self._word_in_slab * 2

    def seat(self) -> dict[str, object]:
        """Where a thread's share of its row lies."""
        return {
            "team_masks": [self._apart << bit for bit in range(self._layout.team.bit_length() - 1)],
            "own_words": range(self._words),
            "own_row": self._row,
            "own_word": self._word,
            "own_slab": self._slab,
            "in_slab": self._in_own_slab,
            "own_band": self._band,
            "in_weights": self._line * self._layout.weights_pitch + self._word,
        }

    def copy_keys(self, registers: Code) -> Copier:
        copier, k, layout = Copier(self._layout.threads, registers), self._frame.k, self._layout
        count = self._tiling.subgroup_keys
        for key, word, held in copier.items(k, self._tiling.keys, layout.depth // HALVES):
            copier.fetch.line("{} = {};", held, k.load(self._first_key + key, word))
            at = key % count * layout.k_pitch + word
            copier.stash.line("k_tile[{}][{}] = {};", key // count, at, held)
        return copier

    def copy_values(self, registers: Code) -> Copier:
        copier, v, layout = Copier(self._layout.threads, registers), self._frame.v, self._layout
        count = layout.subgroup_cols // HALVES
        for key, word, held in copier.items(v, self._tiling.keys, v.words):
            copier.fetch.line("{} = {};", held, v.load(self._first_key + key, word))
            at = key * layout.v_pitch + word % count
            copier.stash.line("v_tile[{}][{}] = {};", word // count, at, held)
        return copier

    def declare_sums(self) -> Expr:
        code = Code()
        for row, col in product(self._rows, self._cols):
            code.line(f"var sums_{row}_{col}: Result;")
        return code.finished()

    def load_queries(self) -> Expr:
        """Through the band's slabs, as much as they hold at a time. They are 0 past the depth."""
        code, q, tiling, depth = Code(), self._frame.q, self._tiling, self._layout.depth
        for first in range(0, depth, 2 * tiling.keys):
            depths = range(first, min(first + 2 * tiling.keys, depth), self._matrix.k)
            for own in range(min(2 * self._words, (depths.stop - first) // HALVES)):
                at = self._word * 2 + own + first // HALVES
                word = q.or_zero(q.load(self._row, at), at, q.type)
                code.line("slabs[{}][{}] = {};", self._slab, self._in_own_slab + own, word)
            code.line("workgroupBarrier();")
            for row, k in product(self._rows, depths):
                side, within = divmod(k - first, 2 * tiling.subgroup_keys)
                slab = f"band * {tiling.subgroups_across}u + {side}u"
                place = self._in_slab(row, within // HALVES, slab)
                code.line(f"let q_{row}_{k} = {_load('Left', place)};")
            if depths.stop < depth:
                code.line("workgroupBarrier();")
        return code.finished()

    def multiply_keys(self) -> Expr:
        code, pitch = Code(), self._layout.k_pitch
        keys = range(0, self._tiling.subgroup_keys, self._matrix.n)
        for row, key in product(self._rows, keys):
            code.line(f"var dots_{row}_{key} = Result();")
        for k, key in product(range(0, self._layout.depth, self._matrix.k), keys):
            place = "k_tile[side]", key * pitch + k // HALVES, pitch
            code.line(f"let k_{k}_{key} = {_load('Right', place, 'col_major')};")
            for row in self._rows:
                code.line(_multiply(f"q_{row}_{k}", f"k_{k}_{key}", f"dots_{row}_{key}"))
        for row, key in product(self._rows, keys):
            code.line(_store(f"dots_{row}_{key}", self._in_slab(row, key // QUAD)))
        return code.finished()

    def multiply_values(self) -> Expr:
        code, pitch, v_pitch = Code(), self._layout.weights_pitch, self._layout.v_pitch
        for key in range(0, self._tiling.keys, self._matrix.k):
            for row in self._rows:
                place = "weights[band]", row * pitch + key // HALVES, pitch
                code.line(f"let w_{row}_{key} = {_load('Left', place)};")
            for col in self._cols:
                place = "v_tile[side]", key * v_pitch + col // HALVES, v_pitch
                code.line(f"let v_{key}_{col} = {_load('Right', place)};")
                for row in self._rows:
                    code.line(_multiply(f"w_{row}_{key}", f"v_{key}_{col}", f"sums_{row}_{col}"))
        return code.finished()

    def fade_sums(self) -> Expr:
        code = Code()
        for _, stored in self._through_slabs(code):
            code.line("fade_slab(fade);")
            code.line("workgroupBarrier();")
            for name, place in stored.items():
                code.line(f"{name} = {_load('Result', place)};")
        code.line("workgroupBarrier();")
        return code.finished()

    def finish_sums(self) -> Expr:
        code, words = Code(), self._layout.subgroup_cols // HALVES
        for first, _ in self._through_slabs(code):
            for own in range(min(self._words, words - first // HALVES)):
                word = self._word_in_slab + own + first // HALVES
                with code.only_if(None if word.within(words) else wgsl("{} < {}", word, words)):
                    at = self._side * words + word
                    code.line("finish({}, {}, slab_word({}), peak, total);", self._row, at, own)
        return code.finished()

    def _through_slabs(self, code: Code) -> Iterator[tuple[int, dict[str, _Place]]]:
        """Stores each slab of sums in turn. Gives its first column, and where its matrices lie."""
        count = self._tiling.subgroup_keys
        for first in range(0, self._layout.subgroup_cols, count):
            stored = {
                f"sums_{row}_{col}": self._in_slab(row, (col - first) // QUAD)
                for row, col in product(self._rows, self._cols)
                if first <= col < first + count
            }
            if first:
                code.line("workgroupBarrier();")
            for name, place in stored.items():
                code.line(_store(name, place))
            code.line("workgroupBarrier();")
            yield first, stored

    def _in_slab(self, row: int, word: int, slab: str = "subgroup") -> _Place:
        pitch = self._layout.slab_pitch
        return f"slabs[{slab}]", row * pitch + word, pitch


def _load(type: str, place: _Place, order: str = "row_major") -> str:
    array, offset, pitch = place
    return f"subgroupMatrixLoad<{type}, {order}>(&{array}, {offset}u, {pitch}u)"


def _store(matrix: str, place: _Place) -> str:
    array, offset, pitch = place
    return f"subgroupMatrixStore<row_major>(&{array}, {offset}u, {matrix}, {pitch}u);"


def _multiply(left: str, right: str, sums: str) -> str:
    return f"{sums} = subgroupMatrixMultiplyAccumulate({left}, {right}, {sums});"
