"""Tiles of queries against tiles of keys, with each thread's scores and sums in registers.

It is two matmul loops that take turns in the same workgroup memory.
"""

from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.attention.copier import Copier
from wgslfuse.compiler.kernels.attention.frame import Frame
from wgslfuse.compiler.kernels.attention.tile import Tile
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.loops import unseen_count
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div

_TEMPLATE = Path(__file__).with_name("tiles.wgsl")


@dataclass(frozen=True)
class Tiling(Tile):
    """A thread has `thread_rows` rows: `thread_keys` of their scores, and `thread_cols` sums."""

    thread_rows: int
    thread_keys: int
    thread_cols: int
    depth: int
    """Of q and k, at a step."""
    turns: int
    """The keys whose weights each thread hands over at a step."""

    @property
    def threads_down(self) -> int:
        return self.rows // self.thread_rows

    @property
    def threads_across(self) -> int:
        return self.keys // self.thread_keys

    @property
    def threads(self) -> int:
        return self.threads_down * self.threads_across

    @property
    def step_keys(self) -> int:
        return self.turns * self.threads_across

    @property
    def left(self) -> tuple[int, int]:
        """The slots of that array, and their pitch."""
        slots = self.thread_rows * max(self.depth, self.step_keys) // QUAD
        return slots, _padded(self.threads_down)

    @property
    def right(self) -> tuple[int, int]:
        slots = max(self.thread_keys * self.depth, self.thread_cols * self.step_keys) // QUAD
        return slots, _padded(self.threads_across)

    @property
    def workgroup_bytes(self) -> int:
        return sum(slots * pitch for slots, pitch in (self.left, self.right)) * WORD_BYTES


def _padded(words: int) -> int:
    """Eight threads write two words in each of four slots, which must not share banks."""
    return words + 2 * (words % 4 == 0)


def write_entry_point(group: Group, tiling: Tiling, target: Target) -> EntryPoint:
    frame, registers = Frame(group, QUAD, target), Code()
    thread, across = Var("thread", tiling.threads).index, tiling.threads_across
    quads = tiling.depth // QUAD
    values: dict[str, object] = {
        **tiling.place(frame.attention),
        # Neighbours share their keys, and pairs their rows, so their reads merge.
        "down": thread // 2 // across * 2 + thread % 2,
        "across": thread // 2 % across,
        "threads_down": tiling.threads_down,
        "threads_across": across,
        "others": range(across),
        "four": range(QUAD),
        "row_blocks": range(tiling.thread_rows // QUAD),
        "key_blocks": range(tiling.thread_keys // QUAD),
        "col_blocks": range(tiling.thread_cols // QUAD),
        "quads": quads,
        "depth_quads": range(quads),
        "step_keys": tiling.step_keys,
        "keys_in_a_step": range(tiling.step_keys),
        "key_steps": unseen_count(ceil_div(frame.q.words, quads), target),
        "value_steps": unseen_count(tiling.thread_keys // tiling.turns, target),
        **dict(zip(("left_slots", "left_pitch"), tiling.left, strict=True)),
        **dict(zip(("right_slots", "right_pitch"), tiling.right, strict=True)),
        **_copy_keys(frame, tiling, registers).values("keys"),
        **_copy_values(frame, tiling, registers).values("values"),
        "registers": registers.finished(),
    }
    return frame.entry_point(
        _TEMPLATE,
        values,
        kind="in tiles",
        workgroups=tiling.workgroups(frame.attention),
        detail=f"{tiling}, and {tiling.thread_rows} by {tiling.thread_keys} scores to a thread",
        threads=tiling.threads,
        workgroup_bytes=tiling.workgroup_bytes,
    )


def _copy_keys(frame: Frame, tiling: Tiling, registers: Code) -> Copier:
    """With the queries. Those are 0 past the depth."""
    copier, q, k = Copier(tiling.threads, registers), frame.q, frame.k
    quads, down, across = tiling.depth // QUAD, tiling.threads_down, tiling.threads_across
    first = Var("step", ceil_div(q.words, quads)).index * quads
    for row, quad, held in copier.items(q, tiling.rows, quads):
        copier.fetch.line(
            "{} = {};", held, q.load(tiling.first_row(frame.attention) + row, first + quad)
        )
        word = q.or_zero(q.quads(held)[0], first + quad)
        copier.stash.line("left[{}][{}] = {};", row // down * quads + quad, row % down, word)
    for line, quad, held in copier.items(k, tiling.keys, quads):
        own, owner = line // across, line % across
        key = (own // QUAD * across + owner) * QUAD + own % QUAD
        copier.fetch.line(
            "{} = {};", held, k.load(tiling.first_key(frame.attention) + key, first + quad)
        )
        copier.stash.line("right[{}][{}] = {};", own * quads + quad, owner, *k.quads(held))
    return copier


def _copy_values(frame: Frame, tiling: Tiling, registers: Code) -> Copier:
    """With the weights of the same keys."""
    copier, v, across = Copier(tiling.threads, registers), frame.v, tiling.threads_across
    steps = tiling.thread_keys // tiling.turns
    for line, word, held in copier.items(v, tiling.step_keys, v.words):
        own, owner = Var("step", steps).index * tiling.turns + line // across, line % across
        key = (own // QUAD * across + owner) * QUAD + own % QUAD
        copier.fetch.line("{} = {};", held, v.load(tiling.first_key(frame.attention) + key, word))
        slot = word // across * tiling.step_keys + line
        copier.stash.line("right[{}][{}] = {};", slot, word % across, *v.quads(held))
    for step in range(steps):
        with copier.stash.only_if(f"step == {step}u" if steps > 1 else None):
            for block in range(tiling.thread_rows // QUAD):
                for turn in range(tiling.turns):
                    keys, lane = divmod(step * tiling.turns + turn, QUAD)
                    first = block * tiling.step_keys + turn * across
                    weights = f"scores_{block}_{keys}[{lane}]"
                    copier.stash.line("left[{} + across][down] = {};", first, weights)
    return copier
