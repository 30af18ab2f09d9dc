"""How kernels read and write each storage type: one loader for each record of `DType`."""

from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.ir.signs import never_negative
from wgslfuse.compiler.wgsl.storage.f16 import F16Loader
from wgslfuse.compiler.wgsl.storage.f32 import F32Loader
from wgslfuse.compiler.wgsl.storage.loader import Loader
from wgslfuse.plan.dtypes import DType

LOADERS: dict[DType, type[Loader]] = {DType.F32: F32Loader, DType.F16: F16Loader}


def loaders_for(group: Group, lanes: int) -> dict[Tensor, Loader]:
    """In binding order. Named by position, so that no user's name can clash with WGSL."""
    unsigned = never_negative(group)
    return {
        tensor: LOADERS[tensor.dtype](
            f"{prefix}{number}",
            tensor,
            lanes,
            is_store=prefix == "out",
            may_be_negative=tensor.node not in unsigned,
        )
        for prefix, tensors in (("in", list(group.loads.values())), ("out", group.stores))
        for number, tensor in enumerate(tensors)
    }
