"""An open wgpu device, and the one way to submit work to it."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import wgpu

from wgslfuse.core.errors import AdapterError, LimitError
from wgslfuse.runtime.adapters import TIMESTAMP_QUERY, WGPU_FEATURES, Adapter

# The OpenGL back end has one context for the process, and aborts if two threads want it.
_OPENGL_LOCK = threading.RLock()


class Gpu:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self._lock: AbstractContextManager[object] = (
            _OPENGL_LOCK if adapter.backend == "OpenGL" else nullcontext()
        )
        features = [WGPU_FEATURES[name] for name in adapter.target.features]
        features += [TIMESTAMP_QUERY] if adapter.has_timestamps else []
        try:
            with self._lock:
                self._device = adapter.handle.request_device_sync(
                    label="wgslfuse", required_features=features
                )
        except RuntimeError as error:
            raise AdapterError(f"cannot open {adapter}: {error}") from None

    @contextmanager
    def using(self) -> Iterator[wgpu.GPUDevice]:
        """The device, with wgpu's errors turned into ours."""
        try:
            with self._lock:
                yield self._device
        except wgpu.GPUOutOfMemoryError as error:
            raise LimitError(f"the adapter is out of memory: {error.message}") from None
        except wgpu.GPUError as error:
            raise AdapterError(f"{self.adapter} failed: {error.message}") from None

    @contextmanager
    def commands(self) -> Iterator[wgpu.GPUCommandEncoder]:
        """An encoder, submitted at the end of the block."""
        with self.using() as device:
            encoder = device.create_command_encoder()
            yield encoder
            device.queue.submit([encoder.finish()])

    def wait(self) -> None:
        with self.using() as device:
            device.queue.on_submitted_work_done_sync()
