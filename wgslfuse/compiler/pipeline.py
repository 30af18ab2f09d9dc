"""The compiler's entry point: its passes, in order."""

from wgslfuse.compiler.ir.fusion import Fusion, regions_of
from wgslfuse.compiler.passes.allocate import allocate_buffers
from wgslfuse.compiler.passes.check_sizes import check_indexable, check_sizes
from wgslfuse.compiler.passes.choose_storage import choose_storage
from wgslfuse.compiler.passes.cut import cut
from wgslfuse.compiler.passes.decompose import decompose
from wgslfuse.compiler.passes.fence import place_fences
from wgslfuse.compiler.passes.generate import generate, writers_for
from wgslfuse.compiler.passes.group import group
from wgslfuse.compiler.passes.match import match
from wgslfuse.compiler.passes.schedule import schedule
from wgslfuse.compiler.program import Program
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.plan import Case
from wgslfuse.plan.target import Target

FUSION_PASSES = (
    decompose,  # Ops as written become primitives.
    match,  # Kernel families find the patterns that they compute as one.
    check_sizes,  # What is left must be small enough to index.
    schedule,  # Kernel families take their primitives, and make anchors of them.
    cut,  # Some values must go through a buffer.
    choose_storage,  # Each of those gets a storage type.
    group,  # What must be stored is packed into kernels.
)


def compile_graph(graph: Graph, case: Case, target: Target, *, fused: bool = True) -> Program:
    fusion = Fusion(graph, case.dtype, target)
    for region in regions_of(graph, fused):
        for run_pass in FUSION_PASSES:
            run_pass(region, fusion)
    # Values that are not stored may be larger: positions in them cancel on the way to a load.
    check_indexable(fusion.stored)
    place_fences(fusion)
    buffers, placed = allocate_buffers(graph, fusion.groups)
    writers = writers_for(fusion, case, placed)
    return Program(case, fusion, buffers, tuple(writers), tuple(generate(writers)))
