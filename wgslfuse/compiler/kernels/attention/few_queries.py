"""Four queries against many keys, where the time goes to reading each key and value once.

A *team* of threads shares the dot products of some keys. A *crew* has a thread for each word of a
value, and sums some keys' values under a peak of its own.
"""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.attention.domain import Work
from wgslfuse.compiler.kernels.attention.frame import Frame
from wgslfuse.compiler.kernels.attention.tile import Tile
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, joined, wgsl
from wgslfuse.compiler.wgsl.shares import shares
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import upper_bound
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div, power_of_two

ROWS = QUAD

_TEMPLATE = Path(__file__).with_name("few_queries.wgsl")
_MAX_TEAM = 8
"""A larger one would pass more through workgroup memory. This many words fill a cache line."""
_MAX_CREWS = 16
_JOINED_WORDS = 512


@dataclass(frozen=True)
class Streaming(Tile):
    threads: int


class Layout:
    """How the threads divide into teams and crews, and what they then hold."""

    def __init__(self, work: Work, settings: Streaming, lanes: int) -> None:
        self.settings, self.lanes, self.quads = settings, lanes, lanes // QUAD
        wanted = max(ceil_div(work.depth, lanes), settings.threads // settings.keys)
        self.team = min(power_of_two(wanted), _MAX_TEAM)
        self.teams = settings.threads // self.team
        self.member_words = ceil_div(work.depth, lanes * self.team)
        self.value_words = ceil_div(work.width, lanes)
        fitting = settings.threads // power_of_two(self.value_words)
        self.crews = min(fitting, settings.keys // 2, _MAX_CREWS)
        self.summing = self.crews * self.value_words
        """The threads of all crews."""
        self.pitch = settings.keys + 1
        self.joined_rows = min(ROWS, _JOINED_WORDS // (self.quads * settings.threads)) or 1
        """Those whose sums the crews exchange at once, at the end."""

    @property
    def exchange_words(self) -> int:
        return max(self.team * self.pitch, self.joined_rows * self.quads * self.summing)

    @property
    def bytes(self) -> int:
        queries = self.member_words * self.lanes * self.team
        return (queries + self.settings.keys + self.exchange_words) * WORD_BYTES

    @property
    def registers(self) -> int:
        """In a thread, for the sums and the next tiles."""
        keys = self.settings.keys
        words = keys // self.teams * self.member_words + keys // self.crews
        return ROWS * self.lanes + words * QUAD

    def fits(self, target: Target) -> bool:
        settings = self.settings
        is_whole = self.crews > 0 and self.teams <= settings.keys <= settings.threads
        return is_whole and target.holds(settings.threads, self.bytes)


def write_entry_point(group: Group, settings: Streaming, target: Target) -> EntryPoint:
    frame = Frame(group, group.lanes, target)
    layout = Layout(frame.attention.work, settings, frame.lanes)
    writer = _Writer(frame, layout)
    values: dict[str, object] = {
        **settings.place(frame.attention),
        "rows": range(ROWS),
        "quads": range(layout.quads),
        "team": layout.team,
        "members": range(layout.team),
        "member_cols": layout.member_words * layout.lanes,
        "pitch": layout.pitch,
        "exchange_words": layout.exchange_words,
        "crew": writer.crew,
        "crews": layout.crews,
        "all_crews": range(layout.crews),
        "value_words": layout.value_words,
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
        workgroups=settings.workgroups(frame.attention),
        detail=f"{settings}, and {layout.team} thread{'s' * (layout.team > 1)} to a key",
        threads=settings.threads,
        workgroup_bytes=layout.bytes,
        scores_in_lanes=False,
    )


class _Writer:
    """Each product also writes the fetch of what it multiplies."""

    def __init__(self, frame: Frame, layout: Layout) -> None:
        self._frame, self._layout, self._settings = frame, layout, layout.settings
        self._first_row = layout.settings.first_row(frame.attention)
        self._first_key = layout.settings.first_key(frame.attention)
        self._thread = Var("thread", layout.settings.threads).index
        self.crew = self._thread // layout.value_words % layout.crews
        self.turns = range(layout.settings.keys // layout.crews)
        self.fetch_keys, self.fetch_values, self.registers = Code(), Code(), Code()

    def stash_queries(self) -> Expr:
        code, layout = Code(), self._layout
        for share in shares(layout.member_words * layout.team, self._settings.threads):
            with code.only_if(share.is_own):
                self._stash_word_of_queries(code, share.item)
        return code.finished()

    def _stash_word_of_queries(self, code: Code, word: Index) -> None:
        q, layout = self._frame.q, self._layout
        loads = (q.load(self._first_row + row, word) for row in range(ROWS))
        by_row = [q.quads(*code.bind((load,), "q")) for load in loads]
        for quad, rows in enumerate(zip(*by_row, strict=True)):
            block = joined(", ", (q.or_zero(row, word) for row in rows))
            [cols] = code.bind((wgsl("transpose(mat4x4f({}))", block),), "cols")
            for col in range(QUAD):
                at = word // layout.team * layout.lanes + (quad * QUAD + col)
                code.line("queries[{}][{}] = {}[{}];", at, word % layout.team, cols, col)

    def multiply_keys(self) -> Expr:
        code, k, layout = Code(), self._frame.k, self._layout
        team, member = self._thread // layout.team, self._thread % layout.team
        keys, words = range(0, self._settings.keys, layout.teams), range(layout.member_words)
        for key, word in product(keys, words):
            load = k.load(self._first_key + team + key, member + word * layout.team)
            self.registers.line(f"var<private> k_{key}_{word}: {k.type};")
            self.fetch_keys.line("{} = {};", f"k_{key}_{word}", load)
        for key in keys:
            code.line(f"var dots{key} = vec4f();")
        for word, quad in product(words, range(layout.quads)):
            first = word * layout.lanes + quad * QUAD
            cols = (wgsl("queries[{}][{}]", first + col, member) for col in range(QUAD))
            [q] = code.bind((wgsl("mat4x4f({})", joined(", ", cols)),), "q")
            for key in keys:
                held = k.quads(f"k_{key}_{word}")[quad]
                code.line("{0} = add_dots({0}, {1}, {2});", f"dots{key}", q, held)
        for key in keys:
            code.line("exchange[{}] = {};", member * layout.pitch + team + key, f"dots{key}")
        return code.finished()

    def multiply_values(self) -> Expr:
        code, v = Code(), self._frame.v
        for turn in self.turns:
            key = self._first_key + self.crew + turn * self._layout.crews
            self.registers.line(f"var<private> v_{turn}: {v.type};")
            self.fetch_values.line("{} = {};", f"v_{turn}", v.load(key, self._thread % v.words))
            code.line(f"let weights{turn} = exp2((score{turn} - peak) * GAIN);")
            code.line(f"total += weights{turn};")
            for quad, held in enumerate(v.quads(f"v_{turn}")):
                code.line(
                    "{0} = add_weighted({0}, {1}, {2});", f"sums{quad}", f"weights{turn}", held
                )
        return code.finished()

    def join_sums(self) -> Expr:
        """Some rows at a time. A thread then adds up one word of one row, and finishes it."""
        code, layout, count = Code(), self._layout, self._layout.joined_rows
        is_summing = wgsl("thread < {}", layout.summing)
        for first in range(0, min(ROWS, upper_bound(self._frame.attention.rows)), count):
            if first:
                code.line("workgroupBarrier();")
            with code.only_if(is_summing if layout.summing < self._settings.threads else None):
                for own, quad in product(range(count), range(layout.quads)):
                    at = self._thread + (own * layout.quads + quad) * layout.summing
                    code.line("exchange[{}] = {};", at, f"sums{quad}[{first + own}]")
            code.line("workgroupBarrier();")
            for share in shares(count * layout.value_words, self._settings.threads):
                row, word = share.item // layout.value_words, share.item % layout.value_words
                with code.only_if(share.is_own):
                    at, sums = self._first_row + first + row, self._joined(row, word)
                    code.line(
                        "finish({0}, {1}, {2}, peak[{3}], total[{3}]);", at, word, sums, row + first
                    )
        return code.finished()

    def _joined(self, row: Index, word: Index) -> Expr:
        layout = self._layout
        starts = (
            (row * layout.quads + quad) * layout.summing + word for quad in range(layout.quads)
        )
        crews = range(0, layout.summing, layout.value_words)
        quads = (
            joined(" + ", (wgsl("exchange[{}]", at + crew) for crew in crews)) for at in starts
        )
        return wgsl("{}({})", self._frame.word_type, joined(", ", quads))
