"""Dawn, the WebGPU of Chrome. It has subgroup matrices."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import ClassVar

import wgpu
import wgpudawn
from wgpudawn.backends.dawn import extras

from wgslfuse.plan.target import FEATURES, SUBGROUP_MATRIX, SubgroupMatrix
from wgslfuse.runtime.engines.engine import Diagnostic, Engine

# Errors of all devices wait in one list, for whichever call returns next.
_LOCK = threading.RLock()
_STDERR = 2
_TOO_SMALL = re.compile(r"requires a buffer binding which is at least (\d+) bytes")
_ERROR = re.compile(r":(?P<line>\d+):(?P<byte>\d+) error: (?P<cause>.*)(\n.*\n *(?P<carets>\^+))?")


class Dawn(Engine):
    name = "dawn"
    api = wgpudawn
    native_module = "wgpudawn.backends.dawn"
    feature_names: ClassVar[Mapping[str, str]] = {f: f for f in (*FEATURES, SUBGROUP_MATRIX)}
    takes_enable_subgroups = True
    shows_loop_counts = True
    driver_hint = (
        "install your GPU's Vulkan driver, or a software one that is newer than Mesa 22, "
        "such as conda-forge's mesa-lavapipe"
    )

    def adapters(self) -> list[wgpu.GPUAdapter]:
        with suppress(RuntimeError):  # The caller has started Dawn, with settings of their own.
            extras.set_instance_extras(
                # The first admits experimental features. Bounds checks stay on.
                enable_toggles=["allow_unsafe_apis", "vulkan_enable_f16_on_nvidia"],
                disable_toggles=["timestamp_quantization"],
            )
        with _LOCK, _silenced():
            return list(wgpudawn.gpu.enumerate_adapters_sync())

    def request_device(self, adapter: wgpu.GPUAdapter, features: list[str]) -> wgpu.GPUDevice:
        """From an adapter that is found anew, since each opens only one device."""
        fresh = next((other for other in self.adapters() if other.info == adapter.info), adapter)
        # Any thread may drop the last reference to a buffer.
        extra = fresh.features & {"implicit-device-synchronization"}
        return super().request_device(fresh, [*features, *extra])

    def lock_for(self, backend: str) -> threading.RLock:
        return _LOCK

    def is_lost(self, device: wgpu.GPUDevice, error: Exception | None) -> bool:
        """Calls on a lost device do nothing, and most raise nothing. There is no public way."""
        extras.process_events()
        return bool(device._get_lost_async()._state != "pending")

    def timestamp_period(self, device: wgpu.GPUDevice) -> float:
        return 1.0

    def bytes_wanted(self, message: str) -> int | None:
        return int(found[1]) if (found := _TOO_SMALL.search(message)) else None

    def diagnose(self, message: str, source: str) -> Diagnostic:
        if not (error := _ERROR.search(message)):
            return Diagnostic(message.partition("\n")[0])
        lines = source.splitlines()
        line = min(int(error["line"]), len(lines)) - 1
        start = len(lines[line].encode()[: int(error["byte"]) - 1].decode(errors="ignore"))
        return Diagnostic(error["cause"], (line, start, start + len(error["carets"] or "^")))

    def subgroup_matrices(self, adapter: wgpu.GPUAdapter) -> list[SubgroupMatrix]:
        """Kernels divide their work by the subgroup's width, so it must not vary."""
        return [
            SubgroupMatrix(config["m"], config["n"], config["k"], config["max_subgroup_size"])
            for config in extras.get_adapter_properties(adapter).get("subgroup_matrix_configs", ())
            if (config["component_type"], config["result_component_type"]) == ("f16", "f32")
            and config["min_subgroup_size"] == config["max_subgroup_size"]
        ]


@contextmanager
def _silenced() -> Iterator[None]:
    """Dawn prints a warning for each limit that it lowers, and has no setting against that."""
    kept, nowhere = os.dup(_STDERR), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, _STDERR)
        yield
    finally:
        os.dup2(kept, _STDERR)
        os.close(kept)
        os.close(nowhere)


ENGINE = Dawn()
