"""What a kernel family writes for a Group: an entry point, and how to launch it."""

from dataclasses import dataclass, field

from wgslfuse.compiler.wgsl.accesses import Accesses
from wgslfuse.compiler.wgsl.expr import Expr
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import Helpers


@dataclass(frozen=True)
class EntryPoint:
    code: Expr
    """With its own declarations, and without bindings."""
    grid: Grid
    threads: int
    lanes: int
    schedule: str
    """How the work is divided, in plain words."""
    accesses: Accesses
    workgroup_bytes: int = 0
    features: frozenset[str] = frozenset()
    helpers: Helpers = field(default_factory=dict)
    """The family's own. Those that the code does not use are left out."""
    reads_bits: bool = False
    """Whether words of f16 must be bound as `vec4u`, as they are without `shader-f16`."""
