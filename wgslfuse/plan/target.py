"""What a kernel may rely on: features and limits, under their WebGPU names."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from wgslfuse.plan.tuning import Tuning

SHADER_F16 = "shader-f16"
SUBGROUPS = "subgroups"
FEATURES = (SHADER_F16, SUBGROUPS)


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
}


@dataclass(frozen=True)
class Target:
    name: str
    features: frozenset[str]
    limits: Mapping[Limit, int]
    tuning: Tuning | None = None

    @property
    def packs_f16(self) -> bool:
        return SHADER_F16 not in self.features

    @property
    def f16_form(self) -> str:
        return "packed" if self.packs_f16 else SHADER_F16

    @property
    def max_threads(self) -> int:
        """Of a workgroup along one axis."""
        return min(self.limits[Limit.INVOCATIONS], self.limits[Limit.WORKGROUP_X])

    @property
    def max_bindings(self) -> int:
        return min(self.limits[Limit.STORAGE_BUFFERS], self.limits[Limit.BINDINGS])


WEB = Target("web", frozenset(), DEFAULT_LIMITS)
