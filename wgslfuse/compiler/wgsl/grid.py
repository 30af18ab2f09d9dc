"""A kernel's workgroups, folded onto a second axis if one cannot hold them."""

from dataclasses import dataclass
from math import gcd

from wgslfuse.compiler.wgsl.expr import as_expr, bracketed
from wgslfuse.plan.target import Limit, Target
from wgslfuse.symbolic.dynamic import Dynamic, Extent, upper_bound
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div


@dataclass(frozen=True)
class Grid:
    workgroups: Extent
    across: Extent
    down: Extent

    @classmethod
    def of(cls, workgroups: Extent, target: Target) -> "Grid":
        """With as few surplus workgroups as the limit on an axis allows."""
        limit = target.limits[Limit.WORKGROUPS]
        down = ceil_div(upper_bound(workgroups), limit)
        if down > 1 and isinstance(workgroups, Dynamic):
            # With a fixed width, no load waits for the uniform buffer to learn its address.
            across = gcd(*(scale for _, scale in workgroups.terms))
            if across <= limit and upper_bound(workgroups // across) <= limit:
                return cls(workgroups, across, workgroups // across)
        return cls(workgroups, ceil_div(workgroups, down), down)

    @property
    def extent(self) -> tuple[Extent, Extent, int]:
        return self.across, self.down, 1

    @property
    def is_folded(self) -> bool:
        return self.down != 1

    @property
    def group(self) -> Index:
        """This workgroup's number, after `grid.wgsl`."""
        return Var("group", self.workgroups).index

    def template_values(self) -> dict[str, object]:
        return {
            "folded": self.is_folded,
            "surplus": self.across * self.down != self.workgroups,
            "workgroups": as_expr(self.workgroups),
            "workgroups_across": bracketed(self.across),
        }
