"""A device with its pipeline cache. Each adapter is opened once in a process."""

import threading
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.runtime.adapters import Adapter, choose_adapter
from wgslfuse.runtime.gpu import Gpu
from wgslfuse.runtime.pipelines import PipelineCache


@dataclass(frozen=True)
class Device:
    gpu: Gpu
    pipelines: PipelineCache

    @property
    def adapter(self) -> Adapter:
        return self.gpu.adapter


_opened: dict[int, Device] = {}
_opening = threading.Lock()


def open_device(wanted: str | None = None, cache_dir: Path | None = None) -> Device:
    with _opening:
        adapter = choose_adapter(wanted, cache_dir)
        if id(adapter) not in _opened:
            gpu = Gpu(adapter)
            _opened[id(adapter)] = Device(gpu, PipelineCache(gpu))
        return _opened[id(adapter)]
