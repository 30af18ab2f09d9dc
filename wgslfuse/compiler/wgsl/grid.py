"""A kernel's workgroups, folded onto a second axis if one cannot hold them."""

from dataclasses import dataclass

from wgslfuse.compiler.wgsl.expr import as_expr, bracketed
from wgslfuse.plan.target import Limit, Target
from wgslfuse.symbolic.dynamic import Extent, upper_bound
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div


@dataclass(frozen=True)
class Grid:
    workgroups: Extent
    across: Extent
    down: int

    @classmethod
    def of(cls, workgroups: Extent, target: Target) -> "Grid":
        """With as few surplus workgroups as the limit on an axis allows."""
        down = ceil_div(upper_bound(workgroups), target.limits[Limit.WORKGROUPS])
        return cls(workgroups, ceil_div(workgroups, down), down)

    @property
    def extent(self) -> tuple[Extent, int, int]:
        return self.across, self.down, 1

    @property
    def group(self) -> Index:
        """This workgroup's number, after `grid.wgsl`."""
        return Var("group", self.workgroups).index

    def template_values(self) -> dict[str, object]:
        return {
            "folded": self.down > 1,
            "surplus": self.across * self.down != self.workgroups,
            "workgroups": as_expr(self.workgroups),
            "workgroups_across": bracketed(self.across),
        }
