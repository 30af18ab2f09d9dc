"""The functions that load q, k and v, a word at a time."""

from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.ir.strides import distances
from wgslfuse.compiler.kernels.attention.domain import Attention
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import Expr, Piece, as_expr, call, wgsl
from wgslfuse.compiler.wgsl.halves import HALVES, Halves, masked_halves
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.graph.nodes import Node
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
    def of(cls, emitter: Emitter, attention: Attention, name: str) -> "Operand":
        [anchor], lanes = emitter.group.anchors, emitter.lanes.count
        node = anchor.operands["qkv".index(name)]
        lines = attention.rows if name == "q" else attention.keys
        cols = attention.width if name == "v" else attention.depth
        words = ceil_div(cols, lanes)
        first = Var("word", words).index * lanes
        ramp, padded = emitter.lanes.ramp(cols, first), emitter.lanes.ramp(words * lanes, first)
        # Not of `ramp`: where a line has one element, that is 0 in every lane.
        live = emitter.lanes.below(padded.index, cols) if cols % lanes else None
        index = attention.position_in(name, Var("line", lines).index, ramp.index)
        type, word = _word(emitter, node, index, live, attention)
        emitter.code.line("return {};", word)
        last = {"last_line": as_expr(lines - 1), "last_word": words - 1}
        function = render(_TEMPLATE, name=name, type=type, load=emitter.code.finished(), **last)
        probes = [attention.position_in(name, *at) for at in ((ONE, ZERO), (ZERO, ONE))]
        down, along = distances(node, probes, emitter.group.loads)
        return cls(name, words, type, function, 0 < down < along)

    def load(self, line: Index, word: Index) -> Expr:
        return wgsl("{}_load({}, {})", self.name, line, word)

    def or_zero(self, quad_or_bits: Expr, word: Index, type: str = "vec4f") -> Expr:
        """Past the last word, one factor of each product must be 0."""
        if word.within(self.words):
            return quad_or_bits
        return wgsl("select({}(), {}, {} < {})", type, quad_or_bits, word, self.words)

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


def _word(
    emitter: Emitter, node: Node, index: Index, live: Value | None, attention: Attention
) -> tuple[str, Expr]:
    """Its type, and its value."""
    lanes = emitter.lanes.count
    if (stored := Halves.find(emitter, node, index)) and not stored.bounds:
        if lanes == HALVES:
            return "vec4u", masked_halves(
                emitter.code, stored.joined(stored.reads(emitter)), [live]
            )
        if not live and stored.first.is_multiple_of(QUAD):
            return "vec2u", emitter.memory.word(stored.tensor, stored.first // QUAD)
    value = emitter.masked(emitter.value(node, index), live)
    quads = [value.quad(quad) for quad in range(emitter.lanes.quads)]
    if attention.rounds_operands_to:
        return "vec4u", call("pack", *quads)
    return ("vec4f", quads[0]) if lanes == QUAD else ("mat2x4f", wgsl("mat2x4f({}, {})", *quads))
