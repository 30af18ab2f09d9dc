"""Stores by way of workgroup memory, for results that threads hold in another order than a buffer.

Scattered loads are cheap, as the cache serves their neighbours. Scattered stores each go to memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from wgslfuse.compiler.ir.groups import Tensor
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import call, wgsl
from wgslfuse.compiler.wgsl.hardware import BANKS
from wgslfuse.compiler.wgsl.templates import Helpers, helpers_in
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div, round_up

MAX_STAGED = 2048
"""Results in one tile. A larger one leaves room for too few workgroups."""

_TEMPLATE = Path(__file__).with_name("staging.wgsl")

_Place = TypeVar("_Place", Index, int)


@dataclass(frozen=True)
class Held:
    """A thread's results, and where they lie in the tile."""

    row: Index
    col: Index
    value: Value
    live: Value | None


@dataclass(frozen=True)
class Destination:
    """The rows and columns of an output, and where among them a tile lies."""

    address: Callable[[Index, Index], Index]
    first_row: Index
    first_col: Index
    rows: Extent
    length: Extent


@dataclass(frozen=True)
class Tile:
    """It lies as the output does: `run` rows follow each other, then their next column."""

    rows: int
    columns: int
    run: int
    threads: int

    @property
    def size(self) -> int:
        return self.rows * self.columns

    @property
    def workgroup_bytes(self) -> int:
        return round_up(4 * _with_gaps(self.size), 16)

    @property
    def helpers(self) -> Helpers:
        return helpers_in(_TEMPLATE, size=self.workgroup_bytes // 4)

    def store(
        self, emitter: Emitter, tensor: Tensor, results: Sequence[Held], to: Destination
    ) -> None:
        """Every thread of the workgroup must run this."""
        for held in results:
            self._stage(emitter, held)
        emitter.code.line("workgroupBarrier();")
        lanes, type = emitter.lanes, results[0].value.type
        any_word = Var("word", ceil_div(self.size, lanes.count)).index * lanes.count
        in_words = lanes.is_a_word(to.address(*self._at(lanes.ramp(self.size, any_word), to)))
        thread = Var("thread", self.threads).index
        for start in range(0, self.size, self.threads * lanes.count):
            ramp = lanes.shared_out(self.size, thread, self.threads, start, in_words)
            (row, col), live = self._at(ramp, to), lanes.live(ramp)
            with emitter.only_if(live):
                for coordinate, extent in ((row, to.rows), (col, to.length)):
                    live = lanes.both(live, lanes.inside(coordinate, extent))
                places = lanes.positions(_with_gaps(ramp.index))
                reads = (call("unstage", places.quad(quad)) for quad in range(lanes.quads))
                quads = (wgsl("bitcast<{}>({})", type.vector, read) for read in reads)
                # A `let` would be merged with the same read of an earlier tile.
                value = emitter.code.var(Value.vector(type, quads))
                emitter.store(tensor, to.address(row, col), value, live, in_words)
        emitter.code.line("workgroupBarrier();")

    def _stage(self, emitter: Emitter, held: Held) -> None:
        place = (held.row // self.run * self.columns + held.col) * self.run + held.row % self.run
        places = emitter.lanes.positions(_with_gaps(place))
        for quad in range(emitter.lanes.quads):
            bits = wgsl("bitcast<vec4u>({})", held.value.quad(quad))
            live = held.live.quad(quad) if held.live else "vec4(true)"
            emitter.code.line("{};", call("stage", places.quad(quad), bits, live))

    def _at(self, place: Var, to: Destination) -> tuple[Index, Index]:
        """The row and the column in the output."""
        row = place.index // (self.columns * self.run) * self.run + place.index % self.run
        return to.first_row + row, to.first_col + place.index // self.run % self.columns


def _with_gaps(place: _Place) -> _Place:
    """So that threads which are a power of two apart use different banks."""
    return place + place // BANKS + place // BANKS**2
