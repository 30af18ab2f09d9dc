"""wgpu, the WebGPU of Firefox."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping
from typing import ClassVar

import wgpu

from wgslfuse.plan.target import SHADER_F16, SUBGROUPS
from wgslfuse.runtime.engines import naga
from wgslfuse.runtime.engines.engine import Diagnostic, Engine

# The OpenGL back end has one context for the process, and aborts if two threads want it.
_OPENGL_LOCK = threading.RLock()
_TOO_SMALL = re.compile(r"where the shader expects (\d+)")


class Wgpu(Engine):
    name = "wgpu"
    api = wgpu
    native_module = "wgpu.backends.wgpu_native"
    feature_names: ClassVar[Mapping[str, str]] = {SHADER_F16: SHADER_F16, SUBGROUPS: "subgroup"}
    takes_enable_subgroups = False
    shows_loop_counts = False
    driver_hint = (
        "install your GPU's Vulkan driver, or Mesa's software one: "
        "sudo apt-get install mesa-vulkan-drivers libvulkan1"
    )

    def adapters(self) -> list[wgpu.GPUAdapter]:
        return list(wgpu.gpu.enumerate_adapters_sync())

    def lock_for(self, backend: str) -> threading.RLock | None:
        return _OPENGL_LOCK if backend == "OpenGL" else None

    def is_lost(self, device: wgpu.GPUDevice, error: Exception | None) -> bool:
        """wgpu-py tells of a loss only by these words, in the error of a later call."""
        return isinstance(error, wgpu.GPUError) and "device is lost" in error.message

    def timestamp_period(self, device: wgpu.GPUDevice) -> float:
        from wgpu.backends.wgpu_native import lib  # wgpu-py has no wrapper for this call.

        return float(lib.wgpuQueueGetTimestampPeriod(device.queue._internal))

    def bytes_wanted(self, message: str) -> int | None:
        return int(found[1]) if (found := _TOO_SMALL.search(message)) else None

    def diagnose(self, message: str, source: str) -> Diagnostic:
        return naga.diagnose(message, source)


ENGINE = Wgpu()
