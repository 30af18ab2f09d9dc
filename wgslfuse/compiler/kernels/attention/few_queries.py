"""A few queries against many keys, where the time goes to reading each key and value once.

A *team* of threads shares the dot products of some keys. A *crew* has a thread for each word of a
value, and sums some keys' values under a peak of its own.
"""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.attention.domain import Work
from wgslfuse.compiler.kernels.attention.frame import Frame, Tile
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, joined, wgsl
from wgslfuse.compiler.wgsl.shares import shares
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div, power_of_two

_TEMPLATE = Path(__file__).with_name("few_queries.wgsl")
_MAX_CREWS = 16


@dataclass(frozen=True)
class Streaming(Tile):
    threads: int
    team: int
    joined_rows: int
    """The rows whose sums the crews exchange at once, at the end."""


class Layout:
    def __init__(self, work: Work, settings: Streaming, lanes: int) -> None:
        self.settings, self.lanes = settings, lanes
        self.blocks, self.quads = settings.rows // QUAD, lanes // QUAD
        self.teams = settings.threads // settings.team
        self.member_words = ceil_div(work.depth, lanes * settings.team)
        self.value_words = ceil_div(work.width, lanes)
        fitting = settings.threads // power_of_two(self.value_words)
        self.crews = min(fitting, settings.keys // 2, _MAX_CREWS)
        self.pitch = settings.keys + 1

    @property
    def summing(self) -> int:
        """The threads of all crews."""
        return self.crews * self.value_words

    @property
    def exchange_words(self) -> int:
        dots = self.blocks * self.settings.team * self.pitch
        return max(dots, self.settings.joined_rows * self.quads * self.summing)

    @property
    def bytes(self) -> int:
        block = self.member_words * self.lanes * self.settings.team + self.settings.keys
        return (self.blocks * block + self.exchange_words) * WORD_BYTES

    @property
    def registers(self) -> int:
        """In a thread, for the sums and the next tiles."""
        keys = self.settings.keys
        words = keys // self.teams * self.member_words + keys // self.crews
        return self.settings.rows * self.lanes + words * QUAD

    def fits(self, target: Target) -> bool:
        settings = self.settings
        is_whole = self.crews > 0 and self.teams <= settings.keys <= settings.threads
        return is_whole and target.holds(settings.threads, self.bytes)


def write_entry_point(group: Group, settings: Streaming, target: Target) -> EntryPoint:
    frame = Frame(group, settings, group.lanes, target)
    layout = Layout(frame.attention.work, settings, frame.lanes)
    writer = _Writer(frame, layout)
    values: dict[str, object] = {
        "team": settings.team,
        "members": range(settings.team),
        "member_cols": layout.member_words * layout.lanes,
        "pitch": layout.pitch,
        "exchange_words": layout.exchange_words,
        "blocks": layout.blocks,
        "row_blocks": range(layout.blocks),
        "quads": range(layout.quads),
        "four": range(QUAD),
        "crew": writer.crew,
        "crews": layout.crews,
        "all_crews": range(layout.crews),
        "leads_crew": wgsl("thread == crew * {}", layout.value_words),
        "turns": writer.turns,
        "stash_queries": writer.stash_queries(),
        "multiply_keys": writer.multiply_keys(),
        "multiply_values": writer.multiply_values(),
        "join_sums": writer.join_sums(),
        "fetch_keys": writer.fetch_keys.finished(),
        "fetch_values": writer.fetch_values.finished(),
        "registers": writer.registers.finished(),
    }
    return frame.entry_point(
        _TEMPLATE,
        values,
        kind="for few queries",
        detail=f"and {settings.team} threads to a key",
        threads=settings.threads,
        workgroup_bytes=layout.bytes,
        scores_in_lanes=False,
    )


class _Writer:
    def __init__(self, frame: Frame, layout: Layout) -> None:
        self._frame, self._layout, self._settings = frame, layout, layout.settings
        self._thread = Var("thread", layout.settings.threads).index
        self._blocks = range(layout.blocks)
        self.crew = self._thread // layout.value_words % layout.crews
        self.turns = range(layout.settings.keys // layout.crews)
        self.fetch_keys, self.fetch_values, self.registers = Code(), Code(), Code()

    def stash_queries(self) -> Expr:
        """They are 0 past the depth."""
        code, q, team = Code(), self._frame.q, self._settings.team
        words, lanes = self._layout.member_words * team, self._layout.lanes
        for share in shares(self._layout.blocks * words, self._settings.threads):
            block, word = share.item // words, share.item % words
            with code.only_if(share.is_own):
                first = self._frame.first_row + block * QUAD
                loads = (code.bind((q.load(first + row, word),), "q") for row in range(QUAD))
                for quad, rows in enumerate(zip(*(q.quads(held) for [held] in loads), strict=True)):
                    [cols] = code.bind((wgsl("transpose(mat4x4f({}))", joined(", ", rows)),), "cols")
                    for col in range(QUAD):
                        value = wgsl("{}[{}]", cols, col)
                        if words > q.words:
                            value = wgsl("select(vec4f(), {}, {} < {})", value, word, q.words)
                        at = word // team * lanes + (quad * QUAD + col)
                        code.line("queries[{}][{}][{}] = {};", block, at, word % team, value)
        return code.finished()

    def multiply_keys(self) -> Expr:
        code, k, layout, size = Code(), self._frame.k, self._layout, self._settings.team
        team, member = self._thread // size, self._thread % size
        keys = range(0, self._settings.keys, layout.teams)
        for key, word in product(keys, range(layout.member_words)):
            self.registers.line("var<private> {}: {};", f"k_{key}_{word}", k.type)
            load = k.load(self._frame.first_key + team + key, member + word * size)
            self.fetch_keys.line("{} = {};", f"k_{key}_{word}", load)
        for block, key in product(self._blocks, keys):
            code.line(f"var dots_{block}_{key} = vec4f();")
        for word, quad, block in product(range(layout.member_words), range(layout.quads), self._blocks):
            first = word * layout.lanes + quad * QUAD
            cols = (wgsl("queries[{}][{}][{}]", block, first + col, member) for col in range(QUAD))
            [q] = code.bind((wgsl("mat4x4f({})", joined(", ", cols)),), "q")
            for key in keys:
                dots, values = f"dots_{block}_{key}", k.quads(f"k_{key}_{word}")[quad]
                code.line("{0} = add_dots({0}, {1}, {2});", dots, q, values)
        for block, key in product(self._blocks, keys):
            at = (member + block * size) * layout.pitch + team + key
            code.line("exchange[{}] = {};", at, f"dots_{block}_{key}")
        return code.finished()

    def multiply_values(self) -> Expr:
        code, v, layout = Code(), self._frame.v, self._layout
        for turn in self.turns:
            self.registers.line("var<private> {}: {};", f"v_{turn}", v.type)
            key = self._frame.first_key + self.crew + turn * layout.crews
            self.fetch_values.line("{} = {};", f"v_{turn}", v.load(key, self._thread % v.words))
            for block in self._blocks:
                weights = f"weights{block}_{turn}"
                code.line(f"let {weights} = exp2((score{block}_{turn} - top{block}) * GAIN);")
                code.line(f"total_{block} += {weights};")
                for quad, values in enumerate(v.quads(f"v_{turn}")):
                    code.line("{0} = add_products({0}, {1}, {2});", f"sums_{block}_{quad}", weights, values)
        return code.finished()

    def join_sums(self) -> Expr:
        """Some rows at a time. A thread then adds up one word of one row, and finishes it."""
        code, layout, count = Code(), self._layout, self._settings.joined_rows
        words, quads = layout.value_words, range(layout.quads)
        for first in range(0, self._settings.rows, count):
            block, lane = divmod(first, QUAD)
            if first:
                code.line("workgroupBarrier();")
            has_spare_threads = layout.summing < self._settings.threads
            with code.only_if(wgsl("thread < {}", layout.summing) if has_spare_threads else None):
                for row, quad in product(range(count), quads):
                    at = self._thread + (row * layout.quads + quad) * layout.summing
                    code.line("exchange[{}] = {};", at, f"sums_{block}_{quad}[{lane + row}]")
            code.line("workgroupBarrier();")
            for share in shares(count * words, self._settings.threads):
                own, word = share.item // words, share.item % words
                starts = [(own * layout.quads + quad) * layout.summing + word for quad in quads]
                crews = range(0, layout.summing, words)
                sums = (joined(" + ", (wgsl("exchange[{}]", at + c) for c in crews)) for at in starts)
                with code.only_if(share.is_own):
                    code.line(
                        "finish({0}, {1}, {2}({3}), peak_{4}[{5}], total_{4}[{5}]);",
                        *(self._frame.first_row + first + own, word),
                        *("vec4f" if layout.quads == 1 else "mat2x4f", joined(", ", sums)),
                        *(str(block), own + lane),
                    )
        return code.finished()
