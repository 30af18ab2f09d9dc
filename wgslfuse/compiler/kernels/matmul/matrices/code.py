"""A matmul kernel's code on subgroup matrices. Each subgroup keeps its sums in several of them."""

import itertools
from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.matmul.matrices.layout import Layout, MatrixTiling, Slab
from wgslfuse.compiler.kernels.matmul.matrices.operands import Copier
from wgslfuse.compiler.kernels.matmul.matrices.results import write_finish
from wgslfuse.compiler.kernels.matmul.product import Product
from wgslfuse.compiler.kernels.matmul.tiles import factors_of
from wgslfuse.compiler.wgsl.accesses import Accesses
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, as_expr
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.halves import HALVES, HALVES_HELPERS
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.plan.target import MATRIX_FEATURES, SubgroupMatrix, Target
from wgslfuse.symbolic.index import ZERO, Index, Var

_TEMPLATE = Path(__file__).with_name("tile.wgsl")


def write_entry_point(
    group: Group, product: Product, tiling: MatrixTiling, target: Target
) -> EntryPoint:
    [matmul], matrix = group.anchors, target.subgroup_matrix
    assert matrix
    a, b = factors_of(matmul.operands, product, group.loads)
    layout = Layout.of(tiling, matrix, (a.along_depth, b.along_depth), product.fills_words(HALVES))
    threads = tiling.subgroups * matrix.subgroup_size

    copier = Copier(group, threads, product.depth, tiling.padded_depth(product) // tiling.depth)
    row_tile, col_tile = tiling.position(product)
    copier.copy(a, layout.a, row_tile, product.rows)
    copier.copy(b, layout.b, col_tile, product.cols)
    finish = write_finish(group, product, layout.slab, threads)

    rows, cols = _corners(tiling, matrix)
    grid = Grid.of(tiling.workgroups(product), target)
    schedule = (
        f"{tiling.describe(product)}, and {tiling.subgroup_rows} by {tiling.subgroup_cols} "
        f"to a subgroup, in subgroup matrices of {matrix.m} by {matrix.n}"
    )
    code = render(
        _TEMPLATE,
        summary=schedule.replace("; ", ";\n// "),
        **vars(matrix),
        **vars(tiling),
        threads=threads,
        matrices_down=len(rows),
        matrices_across=len(cols),
        blocks=layout.blocks,
        block_words=layout.block_words,
        slabs=layout.slab.count,
        registers=list(copier.registers.values()),
        fetch=copier.fetch.code.finished(),
        stash=copier.stash.code.finished(),
        multiply=_multiply(layout, rows, cols, range(0, tiling.depth, matrix.k)),
        stage=_stage(layout.slab, cols, matrix),
        finish=finish.code.finished(),
        **_loop(product, tiling),
        **tiling.place(product, grid),
    )
    return EntryPoint(
        code,
        grid,
        threads,
        HALVES,
        f"matmul in tiles: {schedule}",
        Accesses.of(emitter.memory.accesses for emitter in (copier.fetch, finish)),
        layout.bytes,
        MATRIX_FEATURES,
        HALVES_HELPERS,
        reads_bits=True,
    )


def _loop(product: Product, tiling: MatrixTiling) -> dict[str, object]:
    steps = tiling.steps(product)
    first = Var("part", product.parts).index * steps
    step = first + Var("step", steps + 1).index
    return {
        "steps": as_expr(steps),
        "first_step": first,
        "step": step,
        "step_before": step - 1,
        "last_step": first + (steps - 1),
    }


def _corners(tiling: MatrixTiling, matrix: SubgroupMatrix) -> tuple[list[Index], list[Index]]:
    """The rows and the columns of the tile at which a subgroup's matrices start."""
    top = Var("down", tiling.subgroups_down).index * tiling.subgroup_rows
    left = Var("across", tiling.subgroups_across).index * tiling.subgroup_cols
    return (
        [top + row for row in range(0, tiling.subgroup_rows, matrix.m)],
        [left + col for col in range(0, tiling.subgroup_cols, matrix.n)],
    )


def _multiply(layout: Layout, rows: list[Index], cols: list[Index], depths: range) -> Expr:
    code = Code()
    operands = (
        ("a", "Left", _order(layout.a.along_depth), layout.a, rows),
        ("b", "Right", _order(not layout.b.along_depth), layout.b, cols),
    )
    for k in depths:
        code.paragraph()
        for name, type, order, blocks, lines in operands:
            for number, line in enumerate(lines):
                load = f"let {name}{number}_{k} = subgroupMatrixLoad<{type}, {order}>"
                place = blocks.place(line, ZERO + k)
                code.line(load + "(&tile[{}], {}, {});", *place, blocks.panel.pitch)
        for i, j in itertools.product(range(len(rows)), range(len(cols))):
            sums = f"(*sums)[{i}][{j}]"
            code.line(f"{sums} = subgroupMatrixMultiplyAccumulate(a{i}_{k}, b{j}_{k}, {sums});")
    return code.finished()


def _stage(slab: Slab, cols: list[Index], matrix: SubgroupMatrix) -> Expr:
    """Stores the matrices of the slab that the WGSL variable `slab` numbers."""
    code, down = Code(), Var("down", slab.tiling.subgroups_down).index
    store = f"subgroupMatrixStore<{_order(not slab.by_columns)}>"
    for number in range(slab.count):
        with code.only_if(f"slab == {number}u" if slab.count > 1 else None):
            for row, (j, col) in itertools.product(range(0, slab.rows, matrix.m), enumerate(cols)):
                sums = f"sums[{(number * slab.rows + row) // matrix.m}][{j}]"
                place = slab.place(down, ZERO + row, col)
                code.line(store + "(&tile[{}], {}, {}, {});", *place, sums, slab.panel.pitch)
    return code.finished()


def _order(by_rows: bool) -> str:
    return "row_major" if by_rows else "col_major"
