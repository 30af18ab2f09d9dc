"""How the threads of a workgroup bring one operand's tile into workgroup memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.kernels.matmul.product import Product
from wgslfuse.compiler.kernels.matmul.tiles import Factor
from wgslfuse.compiler.kernels.matmul.tilings import Tiling
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import Expr, joined
from wgslfuse.compiler.wgsl.lanes import less_than
from wgslfuse.compiler.wgsl.shares import Share, shares
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div

_TEMPLATE = Path(__file__).with_name("operand.wgsl")


@dataclass(frozen=True)
class Lines:
    """The rows of a product, or its columns. Threads take them in quads."""

    name: str
    count: Extent
    in_a_tile: int
    interleaved: bool = False

    @property
    def quads(self) -> int:
        return self.in_a_tile // QUAD

    @property
    def tiles(self) -> Extent:
        return ceil_div(self.count, self.in_a_tile)

    @property
    def step(self) -> int:
        """From one line of a quad to the next."""
        return self.quads if self.interleaved else 1

    def first(self) -> Index:
        """The first line of the quad that the WGSL variable `<name>_quad` numbers."""
        quad = Var(f"{self.name}_quad", self.quads).index
        start = Var(f"{self.name}_tile", self.tiles).index * self.in_a_tile
        return start + quad * (1 if self.interleaved else QUAD)

    def in_lanes(self, emitter: Emitter) -> tuple[Index, Value | None]:
        """The quad's lines, one to a lane, and which of them exist."""
        ramp = emitter.lanes.ramp(self.count, self.first(), self.step)
        return ramp.index, emitter.lanes.live(ramp)

    def one_by_one(self, emitter: Emitter) -> Iterator[tuple[Index, Value | None]]:
        for line in range(QUAD):
            yield emitter.bounded(f"{self.name}{line}", self.first() + line * self.step, self.count)


@dataclass(frozen=True)
class Operand:
    """In workgroup memory, it is `[k][quad]` whichever way it lies in its buffer."""

    factor: Factor
    lines: Lines
    product: Product
    tiling: Tiling

    @property
    def load_depth(self) -> int:
        """The depth of one load: a block of four words, if there is one for every thread."""
        blocks = self.lines.quads * self.tiling.depth // QUAD
        is_wide = self.tiling.wide_loads and self.product.depth % QUAD == 0
        return QUAD if self.factor.along_depth and is_wide and blocks >= self.tiling.threads else 1

    @property
    def pitch(self) -> int:
        return self.lines.quads + (
            self.tiling.padding(self.load_depth) if self.factor.along_depth else 0
        )

    @property
    def workgroup_bytes(self) -> int:
        return self.tiling.buffers * self.tiling.depth * self.pitch * WORD_BYTES

    def source(self, emitter: Emitter) -> Expr:
        own = list(shares(self._turns * self.lines.quads, self.tiling.threads))
        fetch, stash = Code(), Code()
        for number, share in enumerate(own):
            self._write_copy(share, f"{self.factor.name}_next{number}", fetch, stash)
        if self.load_depth == 1:
            self._write_load(emitter)
        else:
            self._write_wide_load(emitter)
        return render(
            _TEMPLATE,
            name=self.factor.name,
            line=self.lines.name,
            is_wide=self.load_depth > 1,
            buffers=self.tiling.buffers,
            depth=self.tiling.depth,
            pitch=self.pitch,
            turns=self._turns,
            rounds=range(len(own)),
            load=emitter.code.finished(),
            fetch=fetch.finished(),
            stash=stash.finished(),
        )

    @property
    def _turns(self) -> int:
        """The loads along the depth of one step."""
        return self.tiling.depth // self.load_depth

    @property
    def _padded_depth(self) -> Extent:
        return self.tiling.padded_depth(self.product)

    def _write_copy(self, share: Share, held: str, fetch: Code, stash: Code) -> None:
        """One load into the register `held`, and from there into workgroup memory."""
        name, turns, quads = self.factor.name, self._turns, self.lines.quads
        if self.factor.along_depth:
            quad, turn = share.item // turns, share.item % turns
        else:
            quad, turn = share.item % quads, share.item // quads
        step = Var("step", self._padded_depth // self.tiling.depth).index
        fetch.line("{} = {}_load({}, {});", held, name, quad, step * turns + turn)
        with stash.only_if(share.is_own):
            for k in range(self.load_depth):
                value = f"{held}[{k}]" if self.load_depth > 1 else held
                stash.line("{}_tile[buffer][{}][{}] = {};", name, turn + k * turns, quad, value)

    def _write_load(self, emitter: Emitter) -> None:
        """Past the depth it gives zeros. Past the lines, anything: those sums are never stored."""
        depth, (lines, _) = self.product.depth, self.lines.in_lanes(emitter)
        live = less_than("k", depth) if self._padded_depth != depth else None
        value = emitter.value(self.factor.node, self.factor.position(lines, Var("k", depth).index))
        emitter.code.line("return {};", emitter.masked(value, live).quad(0))

    def _write_wide_load(self, emitter: Emitter) -> None:
        """The same, for a word along the depth from each of four lines."""
        first = Var("word", self._padded_depth // QUAD).index * QUAD
        ramp, words = emitter.lanes.ramp(self.product.depth, first), []
        for line, _ in self.lines.one_by_one(emitter):
            value = emitter.value(self.factor.node, self.factor.position(line, ramp.index))
            words.append(emitter.masked(value, emitter.lanes.live(ramp)).quad(0))
        emitter.code.line("return transpose(mat4x4f({}));", joined(", ", words))
