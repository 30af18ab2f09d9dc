"""The kernel families, a folder each. Nothing but this list names one."""

from typing import Any

from wgslfuse.compiler.family import KernelFamily
from wgslfuse.compiler.kernels.attention.family import AttentionFamily
from wgslfuse.compiler.kernels.matmul.family import MatmulFamily
from wgslfuse.compiler.kernels.pointwise.family import PointwiseFamily
from wgslfuse.compiler.kernels.reduce.family import ReduceFamily
from wgslfuse.compiler.kernels.scan.family import ScanFamily
from wgslfuse.compiler.kernels.topk.family import TopKFamily

FAMILIES: tuple[KernelFamily[Any], ...] = (
    AttentionFamily(),
    MatmulFamily(),
    ReduceFamily(),
    ScanFamily(),
    TopKFamily(),
    PointwiseFamily(),
)
"""A primitive goes to the first that takes it."""
