"""How a kernel has reached its buffers: what their bindings must be, and which ways are slow."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from wgslfuse.compiler.ir.groups import Tensor
from wgslfuse.compiler.ir.reasons import Reason

RAGGED_LOADS = Reason(
    "ragged-loads", "is read an element at a time, since its lines are not whole 16-byte words"
)
STRIDED_LOADS = Reason("strided-loads", "is read across its memory, an element at a time")
INDEXED_LOADS = Reason("indexed-loads", "is read an element at a time, each at its own index")
ELEMENT_STORES = Reason(
    "element-stores", "is written an element at a time, since threads share its 16-byte words"
)
ATOMIC_STORES = Reason(
    "atomic-stores", "is written with two atomics for each element, since threads share its u32s"
)


@dataclass
class Accesses:
    in_words: set[Tensor] = field(default_factory=set)
    """Those that must be bound as arrays of words: of f16 in four lanes, half words."""
    in_pairs: set[Tensor] = field(default_factory=set)
    """Those of f16 that must be bound as u32s, as they are without `shader-f16`."""
    has_slid: bool = False
    """Whether lanes were cut out of two words, at a place that only the thread knows."""
    slow: dict[Tensor, Reason] = field(default_factory=dict)

    @classmethod
    def of(cls, parts: Iterable["Accesses"]) -> "Accesses":
        whole = cls()
        for part in parts:
            whole.in_words |= part.in_words
            whole.in_pairs |= part.in_pairs
            whole.has_slid |= part.has_slid
            whole.slow |= part.slow
        return whole
