"""What every attention kernel shares: its place, its loads, its scores and its stores.

`frame.wgsl`, `locate.wgsl` and `ends.wgsl` hold the text.
"""

import math
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.attention.domain import Attention
from wgslfuse.compiler.kernels.attention.operands import Operand
from wgslfuse.compiler.kernels.attention.results import write_result
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, as_expr, bracketed, joined, wgsl
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import QUAD, Value, literal
from wgslfuse.graph.ops.reductions import TINY
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div

_F32 = ElementType.F32


@dataclass(frozen=True)
class Tile:
    """A workgroup takes so many `rows` of queries, and so many `keys` at a step."""

    rows: int
    keys: int

    def workgroups(self, attention: Attention) -> Extent:
        return ceil_div(attention.rows, self.rows) * attention.batch * attention.parts

    def describe(self, attention: Attention) -> str:
        shape = f"{attention.rows:,} queries against {attention.keys:,} keys"
        if attention.batch != 1:
            shape = f"{attention.batch:,} batches of {shape}"
        if attention.causal:
            shape += ", less the tiles that causal hides"
        if attention.is_split:
            shape += f", split over {attention.parts:,} workgroups"
        return f"{shape}; {self.rows} queries to a workgroup, {self.keys} keys at a step"


class Frame:
    def __init__(self, group: Group, tile: Tile, lanes: int, target: Target) -> None:
        assert isinstance(group.domain, Attention)
        self.attention, self.lanes = group.domain, lanes
        self._group, self._tile = group, tile
        self._grid = Grid.of(tile.workgroups(self.attention), target)
        self._emitters: list[Emitter] = []
        as_f16 = bool(self.attention.rounds_operands_to)
        self.q, self.k, self.v = (
            Operand.of(self._emitter(), self.attention, position, as_f16) for position in range(3)
        )
        self.first_row = Var("row_tile", ceil_div(self.attention.rows, tile.rows)).index * tile.rows
        self.first_key = Var("tile", ceil_div(self.attention.keys, tile.keys) + 2).index * tile.keys

    def entry_point(
        self,
        template: Path,
        values: dict[str, object],
        *,
        kind: str,
        detail: str,
        threads: int,
        workgroup_bytes: int,
        scores_in_lanes: bool = True,
        features: frozenset[str] = frozenset(),
    ) -> EntryPoint:
        """`scored` takes a word of keys if `scores_in_lanes`, and otherwise one key."""
        attention, tile = self.attention, self._tile
        schedule = f"{tile.describe(attention)}, {detail}"
        word = "vec4f" if self.lanes == QUAD else "mat2x4f"
        code = render(
            template,
            summary=schedule.replace("; ", ";\n// "),
            threads=threads,
            keys=tile.keys,
            gain=attention.steps.binary_gain,
            hides=attention.causal or attention.keys % tile.keys != 0,
            first_row=self.first_row,
            operands=joined("\n\n", (operand.function for operand in (self.q, self.k, self.v))),
            has_steps=bool(attention.steps.steps),
            scores_type=word if scores_in_lanes else "f32",
            steps=self._steps(scores_in_lanes),
            sums_type=word,
            result_words=self.v.words,
            finish=self._finish(),
            **self._place(),
            **values,
        )
        in_words = {tensor for emitter in self._emitters for tensor in emitter.memory.in_words}
        return EntryPoint(
            code,
            self._grid,
            threads,
            self.lanes,
            f"attention {kind}: {schedule}",
            in_words,
            workgroup_bytes,
            features,
            reads_bits=True,
        )

    def _emitter(self) -> Emitter:
        self._emitters.append(Emitter(self._group, self.lanes))
        return self._emitters[-1]

    def _place(self) -> dict[str, object]:
        attention, group = self.attention, self._grid.group
        batch, tiles = attention.batch, ceil_div(attention.rows, self._tile.rows)
        if attention.causal:  # The longest go first, so that the last to start are short.
            place = {"batch": group % batch, "row_tile": group // batch % tiles * -1 + (tiles - 1)}
        else:
            place = {"row_tile": group % tiles, "batch": group // tiles % batch}
        return {
            **place,
            "part": group // (batch * tiles),
            "parts": bracketed(attention.parts),
            "split": attention.is_split,
            "causal": attention.causal,
            "last_row": (Var("tile_of_rows", tiles).index + 1) * self._tile.rows - 1,
            "query": wgsl("row / {}", bracketed(attention.heads)),
            "queries": bracketed(attention.queries),
            "key_count": bracketed(attention.keys),
            "row_count": bracketed(attention.rows),
            **self._grid.template_values(),
        }

    def _word_named(self, name: str) -> Value:
        return Value.vector(_F32, [name] if self.lanes == QUAD else [f"{name}[0]", f"{name}[1]"])

    def _steps(self, in_lanes: bool) -> Expr:
        attention, emitter, [anchor] = self.attention, self._emitter(), self._group.anchors
        key, dots = Var("key", attention.keys).index, Value.scalar(_F32, "dots")
        if in_lanes and attention.steps.steps:
            emitter.code.line("let word = key / {};", self.lanes)
            first = Var("word", ceil_div(attention.keys, self.lanes)).index * self.lanes
            key, dots = emitter.lanes.ramp(attention.keys, first).index, self._word_named("dots")
        index = attention.row_of_scores(Var("row", attention.rows).index) * attention.keys + key
        scores = attention.steps.write(emitter, dots, anchor.operands[3:], index)
        returned = "return mat2x4f({});" if len(scores.parts) > 1 else "return {};"
        emitter.code.line(returned, joined(", ", scores.parts))
        return emitter.code.finished()

    def _finish(self) -> Expr:
        attention, emitter = self.attention, self._emitter()
        row = attention.row_of_scores(Var("row", attention.rows).index)
        col, sums = Var("word", self.v.words).index * self.lanes, self._word_named("sums")
        if not attention.is_split:
            write_result(emitter, attention, row, col, sums)
            return emitter.code.finished()
        [parts] = self._group.stores
        row += Var("part", attention.parts).index * (attention.batch * attention.rows)
        start = row * attention.part_pitch
        emitter.memory.store_words(parts, (start + col) // QUAD, sums)
        with emitter.only_if("word == 0u"):
            weights = Value.vector(_F32, ["vec4f(peak, total, 0.0, 0.0)", "vec4f()"])
            emitter.memory.store_words(parts, (start + attention.peak_col) // QUAD, weights)
        return emitter.code.finished()
