"""The matmul family: a workgroup computes one tile of a product, through workgroup memory."""

from dataclasses import replace

from wgslfuse.compiler.family import KernelFamily, Scheduler
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.matmul.code import write_entry_point
from wgslfuse.compiler.kernels.matmul.product import Product
from wgslfuse.compiler.kernels.matmul.thin import as_sum_of_terms, is_thin
from wgslfuse.compiler.kernels.matmul.tilings import Tiling, split_depth, tilings
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.contractions import Matmul
from wgslfuse.plan.target import Target


class MatmulFamily(KernelFamily[Tiling]):
    def schedule(self, node: Node, scheduler: Scheduler) -> Node | None:
        if not isinstance(node.op, Matmul):
            return None
        a, b = node.operands
        a = a if len(a.shape) > 1 else scheduler.build("reshape", a, (1, -1))
        b = b if len(b.shape) > 1 else scheduler.build("reshape", b, (-1, 1))
        product = scheduler.decide_once((a, b), lambda: _product_of(a, b))
        if is_thin(product):
            return as_sum_of_terms(scheduler.build, a, b, product, node.shape)
        shape = (product.parts, *node.shape) if product.chunk else node.shape
        sums = scheduler.anchor(node.op, (a, b), shape, product)
        return scheduler.build("sum", sums, 0) if product.chunk else sums

    def runs(self, domain: Domain | None) -> bool:
        return isinstance(domain, Product)

    def candidates(self, group: Group, target: Target) -> list[Tiling]:
        assert isinstance(group.domain, Product)
        return tilings(group, group.domain, target)

    def write(self, group: Group, settings: Tiling, target: Target) -> EntryPoint:
        assert isinstance(group.domain, Product)
        return write_entry_point(group, group.domain, settings, target)


def _product_of(a: Node, b: Node) -> Product:
    product = Product.of(a.shape, b.shape)
    return replace(product, chunk=split_depth(product))
