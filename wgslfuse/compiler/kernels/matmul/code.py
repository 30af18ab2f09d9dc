"""A matmul kernel's code: tiles through workgroup memory, with each thread's sums in registers.

A convolution is the same loop. Only the loads of its second operand differ.
"""

from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.matmul.operands import Lines, Operand
from wgslfuse.compiler.kernels.matmul.product import Product
from wgslfuse.compiler.kernels.matmul.tiles import factors_of, result_position
from wgslfuse.compiler.kernels.matmul.tilings import Tiling
from wgslfuse.compiler.wgsl.accesses import Accesses
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import as_expr, joined
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.index import Var

_TEMPLATE = Path(__file__).with_name("tile.wgsl")


def write_entry_point(group: Group, product: Product, tiling: Tiling, target: Target) -> EntryPoint:
    [matmul] = group.anchors
    rows = Lines("row", product.rows, tiling.rows)
    cols = Lines("col", product.cols, tiling.cols, tiling.interleaved)
    factors = zip(factors_of(matmul.operands, product, group.loads), (rows, cols), strict=True)
    operands = [Operand(factor, lines, product, tiling) for factor, lines in factors]

    *loaders, finisher = emitters = [Emitter(group, QUAD) for _ in range(3)]
    _write_finish(finisher, group, matmul, product, (rows, cols))
    grid = Grid.of(tiling.workgroups(product), target)
    schedule = (
        f"{tiling.describe(product)}, and {tiling.thread_rows} by {tiling.thread_cols} to a thread"
    )
    code = render(
        _TEMPLATE,
        summary=schedule.replace("; ", ";\n// "),
        operands=joined("\n\n", map(Operand.source, operands, loaders)),
        finish=finisher.code.finished(),
        threads=tiling.threads,
        blocks_down=range(0, rows.quads, tiling.threads_down),
        blocks_across=range(0, cols.quads, tiling.threads_across),
        depths=range(tiling.depth),
        buffers=tiling.buffers,
        **_seat(tiling),
        **_loop(product, tiling),
        **tiling.place(product, grid),
    )
    return EntryPoint(
        code,
        grid,
        tiling.threads,
        QUAD,
        f"matmul in tiles: {schedule}",
        Accesses.of(emitter.memory.accesses for emitter in emitters),
        sum(operand.workgroup_bytes for operand in operands),
    )


def _write_finish(
    emitter: Emitter, group: Group, matmul: Node, product: Product, lines: tuple[Lines, Lines]
) -> None:
    """The epilogue and the stores, for one block of 4 by 4 sums."""
    rows, cols = lines
    col, live_cols = cols.in_lanes(emitter)
    results = []
    for number, (row, live) in enumerate(rows.one_by_one(emitter)):
        index = result_position(product, row, col)
        emitter.provide(matmul, Value.vector(matmul.element, [f"sums[{number}]"]))
        results.append((index, live, emitter.results(group.stores, index)))
    for index, live, values in results:
        with emitter.only_if(live):
            emitter.store_all(values, index, live_cols, owns_words=not cols.interleaved)


def _loop(product: Product, tiling: Tiling) -> dict[str, object]:
    """The steps along the depth, and the buffer of workgroup memory that each uses."""
    steps = tiling.steps(product)
    first, step = Var("part", product.parts).index * steps, Var("step", steps + 1).index
    return {
        "steps": as_expr(steps),
        "first_step": first,
        "step": first + step,
        "buffer": step % tiling.buffers,
        "last_buffer": as_expr(steps % tiling.buffers),
    }


def _seat(tiling: Tiling) -> dict[str, object]:
    """A thread's place down and across the tile.

    Four neighbours sit in a square. Each shares its rows with one and its columns with another,
    so their reads of workgroup memory merge.
    """
    thread, across = Var("thread", tiling.threads).index, tiling.threads_across
    if tiling.threads_down % 2 or across % 2:
        return {"down": thread // across, "across": thread % across}
    squares, square = across // 2, thread // 4
    return {
        "down": square // squares * 2 + thread // 2 % 2,
        "across": square % squares * 2 + thread % 2,
    }
