"""Stores by way of workgroup memory, for results that threads hold in another order than a buffer.

Scattered loads are cheap, as the cache serves their neighbours. Scattered stores each go to memory.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.ir.groups import Tensor
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import call, wgsl
from wgslfuse.compiler.wgsl.templates import Helpers, helpers_in
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div, round_up

_TEMPLATE = Path(__file__).with_name("staging.wgsl")


@dataclass(frozen=True)
class Held:
    """A thread's results, and their places in the tile."""

    place: Index
    value: Value
    live: Value | None


@dataclass(frozen=True)
class Destination:
    """Of a place in the tile."""

    address: Index
    bounds: Iterable[tuple[Index, Extent]]
    """Its coordinates, which may lie past these extents."""


@dataclass(frozen=True)
class Tile:
    """Its places are in the order of the buffer."""

    size: int

    @property
    def workgroup_bytes(self) -> int:
        return round_up(4 * (self.size + self.size // 32 + self.size // 1024), 16)

    @property
    def helpers(self) -> Helpers:
        return helpers_in(_TEMPLATE, size=self.workgroup_bytes // 4)

    def store(
        self,
        emitter: Emitter,
        threads: int,
        tensor: Tensor,
        results: Iterable[Held],
        destination: Callable[[Index], Destination],
    ) -> None:
        """Every thread of the workgroup must run this."""
        lanes, code = emitter.lanes, emitter.code
        for held in results:
            type, places = held.value.type, lanes.positions(held.place)
            for quad in range(lanes.quads):
                bits = wgsl("bitcast<vec4u>({})", held.value.quad(quad))
                mask = held.live.quad(quad) if held.live else "vec4(true)"
                code.line("{};", call("stage", places.quad(quad), bits, mask))
        code.line("workgroupBarrier();")
        any_word = Var("word", ceil_div(self.size, lanes.count)).index * lanes.count
        in_words = lanes.is_a_word(destination(lanes.ramp(self.size, any_word).index).address)
        thread = Var("thread", threads).index
        for start in range(0, self.size, threads * lanes.count):
            ramp = lanes.shared_out(self.size, thread, threads, start, in_words)
            to, live = destination(ramp.index), lanes.live(ramp)
            with emitter.only_if(live.first_lane if live else None):
                for coordinate, extent in to.bounds:
                    live = lanes.both(live, lanes.inside(coordinate, extent))
                reads = (call("unstage", quad) for quad in lanes.each(ramp.index).parts)
                quads = (wgsl("bitcast<{}>({})", type.vector, read) for read in reads)
                value = code.var(Value.vector(type, quads))  # Not merged with an earlier tile's.
                emitter.store(tensor, to.address, value, live, in_words)
        code.line("workgroupBarrier();")
