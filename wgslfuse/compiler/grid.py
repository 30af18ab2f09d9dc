"""A kernel's workgroups, folded onto a second axis if one cannot hold them."""

from dataclasses import dataclass

from wgslfuse.plan.plan import Extent3
from wgslfuse.plan.target import Limit, Target
from wgslfuse.symbolic.dynamic import most, u32, u32_operand
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div


@dataclass(frozen=True)
class Grid:
    workgroups: int
    across: int
    down: int

    @classmethod
    def of(cls, workgroups: int, target: Target) -> "Grid":
        """With as few surplus workgroups as the limit on an axis allows."""
        down = ceil_div(most(workgroups), target.limits[Limit.WORKGROUPS])
        return cls(workgroups, ceil_div(workgroups, down), down)

    @property
    def extent(self) -> Extent3:
        return self.across, self.down, 1

    @property
    def group(self) -> Index:
        """This workgroup's number, after `group.wgsl`."""
        return Var("group", self.workgroups).index

    def template_values(self) -> dict[str, object]:
        return {
            "folded": self.down > 1,
            "surplus": self.across * self.down != self.workgroups,
            "workgroups": u32(self.workgroups),
            "workgroups_across": u32_operand(self.across),
        }
