"""The epilogue and the stores, for one slab of sums."""

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.matmul.matrices.layout import Slab
from wgslfuse.compiler.kernels.matmul.product import Product
from wgslfuse.compiler.kernels.matmul.tiles import result_position
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import wgsl
from wgslfuse.compiler.wgsl.halves import HALVES
from wgslfuse.compiler.wgsl.shares import shares
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.symbolic.index import Index, Var


def write_finish(group: Group, product: Product, slab: Slab, threads: int) -> Emitter:
    [matmul], tiling, emitter = group.anchors, slab.tiling, Emitter(group, HALVES)
    row_tile, col_tile = tiling.position(product)
    top = row_tile.index * tiling.rows + Var("slab", slab.count).index * slab.rows
    eights = tiling.subgroups_down * slab.rows * tiling.cols // HALVES
    results = []
    for number, share in enumerate(shares(eights, threads)):
        row, col = _first_lane(share.item, slab)
        down, row = row // slab.rows, row % slab.rows
        block, word = slab.place(down, row, col)
        sums = (wgsl("bitcast<vec4f>(tile[{}][{}])", block, word + quad) for quad in (0, 1))
        emitter.provide(matmul, emitter.code.let(Value.vector(matmul.element, sums), "sums"))

        row, col = top + down * tiling.subgroup_rows + row, col_tile.index * tiling.cols + col
        if slab.by_columns:
            col, is_inside = emitter.bounded(f"col{number}", col, product.cols)
            ramp = emitter.lanes.ramp(product.rows, row)
            index = result_position(product, ramp.index, col)
        else:
            row, is_inside = emitter.bounded(f"row{number}", row, product.rows)
            ramp = emitter.lanes.ramp(product.cols, col)
            index = result_position(product, row, ramp.index)
        values = emitter.results(group.stores, index)
        results.append((share, is_inside, index, emitter.lanes.live(ramp), values))

    owns_words = not slab.by_columns
    for share, is_inside, index, live, values in results:
        with emitter.only_if(share.is_own), emitter.only_if(is_inside):
            if slab.by_columns and live and live.is_vector:
                # Away from the edge, single stores can do without a branch each.
                with emitter.only_if(wgsl("{}.w", live.parts[-1])):
                    emitter.store_all(values, index, None, owns_words)
                with emitter.block("else"):
                    emitter.store_all(values, index, live, owns_words)
            else:
                emitter.store_all(values, index, live, owns_words)
    return emitter


def _first_lane(item: Index, slab: Slab) -> tuple[Index, Index]:
    """Its row among those of all subgroups, and its column. Neighbouring threads go across."""
    if slab.by_columns:
        return item // slab.tiling.cols * HALVES, item % slab.tiling.cols
    words = slab.tiling.cols // HALVES
    return item // words, item % words * HALVES
