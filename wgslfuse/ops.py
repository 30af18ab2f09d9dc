"""The ops, for use in a function under `wgslfuse.fuse`."""

from wgslfuse.frontend.tracing.functions import op_function as _op_function
from wgslfuse.graph.ops import OPS as _OPS
from wgslfuse.graph.ops import suggest_op as _suggest_op

__all__ = sorted(_OPS)

globals().update({name: _op_function(op) for name, op in _OPS.items()})


def __getattr__(name: str) -> object:
    raise AttributeError(f"wgslfuse.ops has no op '{name}'; {_suggest_op(name)}")
