"""The matmul family: a workgroup computes one tile of a product, through workgroup memory.

Its sums are in each thread's registers, or in subgroup matrices, whose code is in `matrices/`.
"""

from collections.abc import Sequence
from dataclasses import replace

from wgslfuse.compiler.family import KernelFamily, Scheduler
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.matmul.code import write_entry_point
from wgslfuse.compiler.kernels.matmul.matrices import code as matrix_code
from wgslfuse.compiler.kernels.matmul.matrices import tilings as matrix_tilings
from wgslfuse.compiler.kernels.matmul.matrices.layout import MatrixTiling
from wgslfuse.compiler.kernels.matmul.norms import Norm
from wgslfuse.compiler.kernels.matmul.product import MatrixProduct, Product
from wgslfuse.compiler.kernels.matmul.thin import as_sum_of_terms, is_thin
from wgslfuse.compiler.kernels.matmul.tilings import Tiling, split_depth, tilings
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.contractions import Matmul
from wgslfuse.plan.target import Target


class MatmulFamily(KernelFamily[Tiling | MatrixTiling]):
    def schedule(self, node: Node, scheduler: Scheduler) -> Node | None:
        if not isinstance(node.op, Matmul):
            return None
        a, b = node.operands
        a = a if len(a.shape) > 1 else scheduler.build("reshape", a, (1, -1))
        b = b if len(b.shape) > 1 else scheduler.build("reshape", b, (-1, 1))
        on_matrices = bool(scheduler.target.subgroup_matrix) and scheduler.may_round_operands(node)
        if is_thin(whole := Product.of(a.shape, b.shape), a, b, on_matrices):
            norm = Norm.find(node.operands[0], scheduler.stored)
            return as_sum_of_terms(scheduler.build, a, b, whole, node.shape, norm)
        if on_matrices:
            product = scheduler.decide_once(
                (a, b, "matrices"), lambda: _on_matrices(a, b, scheduler)
            )
        else:
            product = scheduler.decide_once(
                (a, b), lambda: replace(whole, chunk=split_depth(whole))
            )
        shape = (product.parts, *node.shape) if product.chunk else node.shape
        sums = scheduler.anchor(node.op, (a, b), shape, product)
        return scheduler.build("sum", sums, 0) if product.chunk else sums

    def runs(self, domain: Domain | None) -> bool:
        return isinstance(domain, Product)

    def candidates(self, group: Group, target: Target) -> Sequence[Tiling | MatrixTiling]:
        [matmul], product = group.anchors, group.domain
        assert isinstance(product, Product)
        if isinstance(product, MatrixProduct):
            work = matrix_tilings.work_of(product, matmul.operands, group.loads)
            return matrix_tilings.tilings(product, work, target)
        return tilings(group, product, target)

    def write(self, group: Group, settings: Tiling | MatrixTiling, target: Target) -> EntryPoint:
        assert isinstance(group.domain, Product)
        if isinstance(settings, MatrixTiling):
            return matrix_code.write_entry_point(group, group.domain, settings, target)
        return write_entry_point(group, group.domain, settings, target)


def _on_matrices(a: Node, b: Node, scheduler: Scheduler) -> Product:
    whole = MatrixProduct.of(a.shape, b.shape)
    work = matrix_tilings.work_of(whole, (a, b), scheduler.stored)
    return replace(whole, chunk=matrix_tilings.split_depth(whole, work, scheduler.target))
