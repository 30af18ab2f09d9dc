"""What every attention kernel shares: its loads, its scores and its stores.

`frame.wgsl` and `ends.wgsl` hold the text.
"""

from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.attention.domain import Attention
from wgslfuse.compiler.kernels.attention.operands import Operand
from wgslfuse.compiler.kernels.attention.results import write_result
from wgslfuse.compiler.wgsl.accesses import Accesses
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, bracketed, joined
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.halves import HALVES_HELPERS
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div

_F32 = ElementType.F32


class Frame:
    def __init__(self, group: Group, lanes: int, target: Target) -> None:
        assert isinstance(group.domain, Attention)
        self.attention, self.lanes = group.domain, lanes
        self.word_type = "vec4f" if lanes == QUAD else "mat2x4f"
        self._group, self._target = group, target
        self._emitters: list[Emitter] = []
        self.q, self.k, self.v = (Operand.of(self._emitter(), self.attention, n) for n in "qkv")

    def entry_point(
        self,
        template: Path,
        values: dict[str, object],
        *,
        kind: str,
        detail: str,
        workgroups: Extent,
        threads: int,
        workgroup_bytes: int = 0,
        scores_in_lanes: bool = True,
        features: frozenset[str] = frozenset(),
    ) -> EntryPoint:
        """`scored` takes a word of keys if `scores_in_lanes`, and otherwise one key."""
        attention, grid = self.attention, Grid.of(workgroups, self._target)
        schedule = f"{attention}; {detail}"
        code = render(
            template,
            summary=schedule.replace("; ", ";\n// "),
            threads=threads,
            gain=attention.steps.binary_gain,
            causal=attention.causal,
            heads=bracketed(attention.heads),
            queries=bracketed(attention.queries),
            key_count=bracketed(attention.keys),
            row_count=bracketed(attention.rows),
            operands=joined("\n\n", (operand.function for operand in (self.q, self.k, self.v))),
            has_steps=bool(attention.steps.steps),
            scores_type=self.word_type if scores_in_lanes else "f32",
            steps=self._steps(scores_in_lanes),
            sums_type=self.word_type,
            result_words=self.v.words,
            finish=self._finish(),
            **grid.template_values(),
            **values,
        )
        return EntryPoint(
            code,
            grid,
            threads,
            self.lanes,
            f"attention {kind}: {schedule}",
            Accesses.of(emitter.memory.accesses for emitter in self._emitters),
            workgroup_bytes,
            features,
            HALVES_HELPERS,
            reads_bits=True,
        )

    def _emitter(self) -> Emitter:
        self._emitters.append(Emitter(self._group, self.lanes))
        return self._emitters[-1]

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
        [parts], start = self._group.stores, attention.in_parts(row)
        emitter.memory.store_words(parts, (start + col) // QUAD, sums)
        with emitter.only_if("word == 0u"):
            weights = Value.vector(_F32, ["vec4f(peak, total, 0.0, 0.0)", "vec4f()"])
            emitter.memory.store_words(parts, (start + attention.peak_col) // QUAD, weights)
        return emitter.code.finished()
