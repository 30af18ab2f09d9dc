"""What a kernel that is not pointwise goes over: rows to reduce, or a product of matrices."""

from wgslfuse.compiler.product import Product
from wgslfuse.compiler.rows import Rows, rows_of
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.contractions import Matmul

Domain = Rows | Product


def product_of(node: Node) -> Product | None:
    """The Product of a lowered matmul."""
    product: Product | None = node.attrs["product"] if isinstance(node.op, Matmul) else None
    return product


def domain_of(node: Node) -> Domain | None:
    return rows_of(node) or product_of(node)
