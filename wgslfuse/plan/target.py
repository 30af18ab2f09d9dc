"""What a kernel may rely on: features and limits, under their WebGPU names."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from wgslfuse.plan.tuning import Tuning

SHADER_F16 = "shader-f16"
SUBGROUPS = "subgroups"
FEATURES = (SHADER_F16, SUBGROUPS)
"""Those that are asked for by their names alone."""
SUBGROUP_MATRIX = "chromium-experimental-subgroup-matrix"
MATRIX_FEATURES = frozenset([*FEATURES, SUBGROUP_MATRIX])
"""All that code with subgroup matrices needs."""

MATRIX_SIDES = (8, 16, 32)
SUBGROUP_SIZES = (4, 8, 16, 32, 64, 128)


class Limit(StrEnum):
    BUFFER_SIZE = "maxBufferSize"
    BINDING_SIZE = "maxStorageBufferBindingSize"
    STORAGE_BUFFERS = "maxStorageBuffersPerShaderStage"
    INVOCATIONS = "maxComputeInvocationsPerWorkgroup"
    WORKGROUP_X = "maxComputeWorkgroupSizeX"
    WORKGROUP_Y = "maxComputeWorkgroupSizeY"
    WORKGROUP_Z = "maxComputeWorkgroupSizeZ"
    WORKGROUP_BYTES = "maxComputeWorkgroupStorageSize"
    WORKGROUPS = "maxComputeWorkgroupsPerDimension"
    BINDINGS = "maxBindingsPerBindGroup"
    BIND_GROUPS = "maxBindGroups"
    UNIFORM_BUFFERS = "maxUniformBuffersPerShaderStage"
    UNIFORM_SIZE = "maxUniformBufferBindingSize"


DEFAULT_LIMITS: Mapping[Limit, int] = {
    Limit.BUFFER_SIZE: 256 << 20,
    Limit.BINDING_SIZE: 128 << 20,
    Limit.STORAGE_BUFFERS: 8,
    Limit.INVOCATIONS: 256,
    Limit.WORKGROUP_X: 256,
    Limit.WORKGROUP_Y: 256,
    Limit.WORKGROUP_Z: 64,
    Limit.WORKGROUP_BYTES: 16384,
    Limit.WORKGROUPS: 65535,
    Limit.BINDINGS: 1000,
    Limit.BIND_GROUPS: 4,
    Limit.UNIFORM_BUFFERS: 12,
    Limit.UNIFORM_SIZE: 65536,
}


@dataclass(frozen=True)
class SubgroupMatrix:
    """A product that a subgroup computes at once: m by k and k by n in f16, summed in f32."""

    m: int
    n: int
    k: int
    subgroup_size: int

    @property
    def is_usable(self) -> bool:
        """Kernels move whole words of f16, and halve their tiles."""
        sides = {self.m, self.n, self.k}
        return sides <= set(MATRIX_SIDES) and self.subgroup_size in SUBGROUP_SIZES

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}/{self.subgroup_size}"


@dataclass(frozen=True)
class Target:
    name: str
    features: frozenset[str]
    limits: Mapping[Limit, int]
    tuning: Tuning | None = None
    subgroup_matrices: tuple[SubgroupMatrix, ...] = ()
    """The best first."""
    takes_enable_subgroups: bool = True
    """WGSL demands that line, and not every implementation knows it."""

    shows_loop_counts: bool = False
    """Whether the driver is known to see them. A guard in each loop hides them."""
    safe_threads: int | None = None
    """If a pipeline may take fewer than the device does, and then not run, with no error."""
    buffer_slots: int | None = None
    """If storage and uniform buffers share them."""

    @property
    def subgroup_matrix(self) -> SubgroupMatrix | None:
        """The one that code is written for."""
        return next(iter(self.subgroup_matrices), None)

    @property
    def packs_f16(self) -> bool:
        return SHADER_F16 not in self.features

    @property
    def f16_form(self) -> str:
        return "packed" if self.packs_f16 else SHADER_F16

    @property
    def max_threads(self) -> int:
        """Of a generated workgroup, along one axis."""
        limit = min(self.limits[Limit.INVOCATIONS], self.limits[Limit.WORKGROUP_X])
        return min(limit, self.safe_threads or limit)

    def holds(self, threads: int, workgroup_bytes: int) -> bool:
        """Whether a generated workgroup may be so large."""
        return threads <= self.max_threads and workgroup_bytes <= self.limits[Limit.WORKGROUP_BYTES]

    @property
    def max_bindings(self) -> int:
        """Of tensors. The uniform buffer takes one more slot."""
        limit = min(self.limits[Limit.STORAGE_BUFFERS], self.limits[Limit.BINDINGS])
        return min(limit, self.buffer_slots - 1) if self.buffer_slots else limit


WEB = Target("web", frozenset(), DEFAULT_LIMITS)
