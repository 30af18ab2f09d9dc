"""The functions that load q, k and v, a word at a time."""

from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.ir.strides import distances
from wgslfuse.compiler.kernels.attention.domain import Attention
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import Expr, Piece, as_expr, call, joined, wgsl
from wgslfuse.compiler.wgsl.halves import HALVES, Halves
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.symbolic.index import ONE, ZERO, Index, Var
from wgslfuse.symbolic.shapes import ceil_div

_TEMPLATE = Path(__file__).with_name("operand.wgsl")


@dataclass(frozen=True)
class Operand:
    """`<name>_load(line, word)` gives a word: as many elements of a line as a thread has lanes.

    Past the last line or word it gives that one again, so a weight of 0 never meets a NaN.
    """

    name: str
    words: int
    """In a line. The last is filled with zeros."""
    type: str
    """Of what a thread holds. Bits stay bits until they are used, so no load is waited for."""
    function: Expr
    lies_across: bool
    """Whether neighbours in memory are in different lines."""

    @classmethod
    def of(cls, emitter: Emitter, attention: Attention, position: int, as_f16: bool) -> "Operand":
        [anchor], lanes = emitter.group.anchors, emitter.lanes.count
        node, name = anchor.operands[position], "qkv"[position]
        lines = attention.keys if position else attention.rows
        cols = attention.width if name == "v" else attention.depth
        words = ceil_div(cols, lanes)
        ramp = emitter.lanes.ramp(cols, Var("word", words).index * lanes)
        index = attention.position_in(position, Var("line", lines).index, ramp.index)
        live, stored = emitter.lanes.live(ramp), Halves.find(emitter, node, index)
        if stored and not (live or stored.bounds) and stored.first.is_multiple_of(lanes):
            type = "vec4u" if lanes == HALVES else "vec2u"
            word = emitter.memory.word(stored.tensor, stored.first // lanes)
        else:
            value = emitter.masked(emitter.value(node, index), live)
            quads = [value.quad(quad) for quad in range(emitter.lanes.quads)]
            type = "vec4u" if as_f16 else "vec4f" if lanes == QUAD else "mat2x4f"
            word = call("pack", *quads) if as_f16 else wgsl("{}({})", type, joined(", ", quads))
        emitter.code.line("return {};", word)
        probes = [attention.position_in(position, *at) for at in ((ONE, ZERO), (ZERO, ONE))]
        down, along = distances(node, probes, emitter.group.loads)
        last = {"last_line": as_expr(lines - 1), "last_word": words - 1}
        function = render(_TEMPLATE, name=name, type=type, load=emitter.code.finished(), **last)
        return cls(name, words, type, function, 0 < down < along)

    def load(self, line: Index, word: Index) -> Expr:
        return wgsl("{}_load({}, {})", self.name, line, word)

    def quads(self, held: Piece) -> list[Expr]:
        """Of a word, in f32."""
        if self.type == "vec4u":
            return [call("widen", wgsl("{}.{}", held, half)) for half in ("xy", "zw")]
        if self.type == "mat2x4f":
            return [wgsl("{}[0]", held), wgsl("{}[1]", held)]
        return [call("widen", held) if self.type == "vec2u" else wgsl("{}", held)]

    def place(self, item: Index, lines: int, words: int) -> tuple[Index, Index]:
        """The line and the word of one item of a tile, so that neighbours read neighbours."""
        return (item % lines, item // lines) if self.lies_across else (item // words, item % words)
