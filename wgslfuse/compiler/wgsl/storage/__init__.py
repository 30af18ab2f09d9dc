"""How kernels read and write each storage type: a loader for each dtype that a buffer can have."""

from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.ir.signs import never_negative
from wgslfuse.compiler.wgsl.storage import packed
from wgslfuse.compiler.wgsl.storage.f16 import F16Loader
from wgslfuse.compiler.wgsl.storage.loader import Loader
from wgslfuse.compiler.wgsl.storage.plain import PlainLoader
from wgslfuse.plan.dtypes import DType

LOADERS: dict[DType, type[Loader]] = {
    DType.F32: PlainLoader,
    DType.F16: F16Loader,
    DType.BF16: packed.BF16Loader,
    DType.I32: PlainLoader,
    DType.U8: packed.U8Loader,
    DType.I8: packed.I8Loader,
    DType.BOOL: packed.BoolLoader,
    DType.U4: packed.U4Loader,
}


def loaders_for(group: Group, lanes: int) -> dict[Tensor, Loader]:
    """In binding order. Named by position, so that no user's name can clash with WGSL."""
    unsigned = never_negative(group)
    return {
        tensor: (packed.ScalesLoader if tensor.holds_scales else LOADERS[tensor.dtype])(
            f"{prefix}{number}",
            tensor,
            lanes,
            is_store=prefix == "out",
            may_be_negative=tensor.node not in unsigned,
        )
        for prefix, tensors in (("in", list(group.loads.values())), ("out", group.stores))
        for number, tensor in enumerate(tensors)
    }
