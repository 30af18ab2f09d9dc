"""How a workgroup brings one step of its operands into workgroup memory, as words of f16."""

from collections.abc import Iterator

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.matmul.matrices.layout import OperandBlocks
from wgslfuse.compiler.kernels.matmul.tiles import Factor
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import Expr, call
from wgslfuse.compiler.wgsl.halves import HALVES, Halves, masked_halves
from wgslfuse.compiler.wgsl.hardware import WORD_BANKS
from wgslfuse.compiler.wgsl.lanes import Lanes
from wgslfuse.compiler.wgsl.shares import Share, shares
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.graph.ops.patches import Patches
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.index import ZERO, Index, Var
from wgslfuse.symbolic.shapes import ceil_div


def shared_taps(factor: Factor, lines: Extent) -> int:
    """The taps across a convolution's window, if they read the same words. A thread takes all."""
    node = factor.node
    if factor.along_depth or not isinstance(node.op, Patches):
        return 1
    lanes = Lanes(HALVES, Code())
    ramp = lanes.ramp(lines, Var("word", ceil_div(lines, HALVES)).index * HALVES)
    [pixel] = node.op.operand_indices(node, factor.position(ramp.index, ZERO))
    _, across = node.attrs["windows"]
    return 1 if lanes.consecutive(pixel) is None else int(across.taps)


class Copier:
    """Writes `fetch`, which loads a step into registers, and `stash`, which puts it in place."""

    def __init__(self, group: Group, threads: int, depth: Extent, steps: Extent) -> None:
        """`steps` are those of all parts."""
        self.fetch, self.stash = Emitter(group, HALVES), Emitter(group, HALVES)
        self.registers: dict[Expr, str] = {}
        self._threads = threads
        self._depth = depth
        self._step = Var("step", steps).index

    def copy(self, factor: Factor, blocks: OperandBlocks, tile: Var, lines: Extent) -> None:
        for line, k, share in self._starts(blocks, shared_taps(factor, lines)):
            at = tile.index * blocks.lines + line, self._step * blocks.depth + k
            word = self._word(factor, lines, *at)
            with self.stash.only_if(share.is_own):
                self.stash.code.line("tile[{}][{}] = {};", *blocks.place(line, k), word)

    def _starts(self, blocks: OperandBlocks, taps: int) -> Iterator[tuple[Index, Index, Share]]:
        """The line and the depth in the tile at which each of a thread's words starts."""
        if blocks.along_depth:
            words = blocks.depth // HALVES
            for share in shares(blocks.lines * words, self._threads):
                line = share.item // words
                if words == WORD_BANKS // 2:
                    # Eight threads write two lines at once. Lines 4 apart share no bank.
                    line = line // 8 * 8 + line % 2 * 4 + line // 2 % 4
                yield line, share.item % words * HALVES, share
            return
        words = blocks.lines // HALVES
        taps = 1 if blocks.depth % taps else taps
        for share in shares(blocks.depth // taps * words, self._threads):
            for tap in range(taps):
                yield share.item % words * HALVES, share.item // words * taps + tap, share

    def _word(self, factor: Factor, lines: Extent, line: Index, k: Index) -> Expr:
        """Past the depth it gives zeros. Past the lines, anything: those sums are never stored."""
        if factor.along_depth and factor.node not in self.fetch.group.loads:
            line %= lines  # Or it could carry into the depth, and a view's words would not be seen.

        def position(emitter: Emitter) -> Index:
            if factor.along_depth:
                return factor.position(line, emitter.lanes.ramp(self._depth, k).index)
            return factor.position(emitter.lanes.ramp(lines, line).index, k)

        def within_depth(emitter: Emitter) -> Value | None:
            if factor.along_depth:
                return emitter.lanes.live(emitter.lanes.ramp(self._depth, k))
            return emitter.lanes.inside(k, self._depth)

        fetch, stash = self.fetch, self.stash
        # Arithmetic on loaded words is left to `stash`, so that `fetch` does not wait for them.
        if stored := Halves.find(stash, factor.node, position(stash)):
            word = stored.joined(list(map(self._held, stored.reads(fetch))))
            masks = [stash.lanes.inside(*bound) for bound in stored.bounds]
        else:
            value = fetch.value(factor.node, position(fetch))
            word, masks = self._held(call("pack", value.quad(0), value.quad(1))), []
        return masked_halves(stash.code, word, [*masks, within_depth(stash)])

    def _held(self, word: Expr) -> Expr:
        if word not in self.registers:
            self.registers[word] = f"next{len(self.registers)}"
            self.fetch.code.line("{} = {};", self.registers[word], word)
        return Expr(self.registers[word])
