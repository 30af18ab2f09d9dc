"""Finds adapters, and says what each can do."""

import os
import sys
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import wgpu

from wgslfuse.plan.target import SHADER_F16, SUBGROUPS, Limit, Target
from wgslfuse.plan.tuning import load_tuning
from wgslfuse.runtime import driver_cache
from wgslfuse.support import settings
from wgslfuse.support.errors import AdapterError

TIMESTAMP_QUERY = "timestamp-query"
WGPU_FEATURES = {SHADER_F16: SHADER_F16, SUBGROUPS: "subgroup"}
"""The features that kernels can use: WebGPU's name for each, and wgpu's."""

_TYPES_BY_PREFERENCE = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
_INSTALL_HINT = (
    "install your GPU's Vulkan driver, or Mesa's software one: "
    "sudo apt-get install mesa-vulkan-drivers libvulkan1"
    if sys.platform == "linux"
    else "update your GPU's driver"
)


@dataclass(frozen=True)
class Adapter:
    device: str
    backend: str
    type: str
    driver: str
    target: Target
    has_timestamps: bool
    handle: wgpu.GPUAdapter = field(repr=False)

    @property
    def is_software(self) -> bool:
        return self.type == "CPU"

    @property
    def uses_host_memory(self) -> bool:
        return self.is_software or self.type == "IntegratedGPU"

    def __str__(self) -> str:
        return f"{self.device} on {self.backend}"

    def tuned_target(self, tuning_file: Path) -> Target:
        return replace(self.target, tuning=load_tuning(tuning_file, str(self)))

    def to_json(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in ("device", "backend", "type", "driver")}


def list_adapters(cache_dir: Path | None = None) -> list[Adapter]:
    """Best first: real GPUs before software, and OpenGL last among equals."""
    driver_cache.place(settings.cache_dir(cache_dir))
    if adapters := _enumerate():
        return adapters
    raise AdapterError("no WebGPU adapter was found", hint=_INSTALL_HINT)


def choose_adapter(wanted: str | None = None, cache_dir: Path | None = None) -> Adapter:
    """The best adapter whose name or back end holds `wanted`."""
    adapters = list_adapters(cache_dir)
    wanted = settings.adapter(wanted) or ""
    for adapter in adapters:
        if wanted.casefold() in str(adapter).casefold():
            return adapter
    raise AdapterError(
        f"no adapter matches '{wanted}'", hint=f"found: {'; '.join(map(str, adapters))}"
    )


@cache
def _enumerate() -> list[Adapter]:
    if not (os.environ.get("DISPLAY") or os.environ.get("XDG_RUNTIME_DIR")):
        # With no display, Mesa's device-select layer only prints errors.
        os.environ.setdefault("NODEVICE_SELECT", "1")
    adapters = map(describe, wgpu.gpu.enumerate_adapters_sync())
    rank = {name: position for position, name in enumerate(_TYPES_BY_PREFERENCE)}
    return sorted(
        adapters, key=lambda a: (rank.get(a.type, rank["Unknown"]), a.backend == "OpenGL")
    )


def describe(handle: wgpu.GPUAdapter, device: wgpu.GPUDevice | None = None) -> Adapter:
    """With a `device`, only what that was opened with counts."""
    features = (device or handle).features
    limits = {name.replace("-", ""): value for name, value in (device or handle).limits.items()}
    return Adapter(
        device=handle.info["device"],
        backend=handle.info["backend_type"],
        type=handle.info["adapter_type"],
        driver=handle.info["description"],
        target=Target(
            "native",
            frozenset(name for name, native in WGPU_FEATURES.items() if native in features),
            {limit: limits[limit.lower()] for limit in Limit},
        ),
        has_timestamps=TIMESTAMP_QUERY in features,
        handle=handle,
    )
