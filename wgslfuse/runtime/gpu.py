"""An open wgpu device, and the one way to submit work to it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import wgpu

from wgslfuse.runtime.adapters import TIMESTAMP_QUERY, WGPU_FEATURES, Adapter
from wgslfuse.support.errors import AdapterError, LimitError

# The OpenGL back end has one context for the process, and aborts if two threads want it.
_OPENGL_LOCK = threading.RLock()
_LOST = "device is lost"
"""wgpu-py tells of a loss only by these words, in the error of a later call."""


class Gpu:
    def __init__(self, adapter: Adapter, device: wgpu.GPUDevice | None = None) -> None:
        """Opens a device with all that `adapter` has, unless one is given."""
        self.adapter = adapter
        self.is_lost = False
        self._lock = _OPENGL_LOCK if adapter.backend == "OpenGL" else nullcontext()
        self._device = device or self._request_device()

    @property
    def handle(self) -> wgpu.GPUDevice:
        """For a caller's own code. Ours goes through `using`."""
        return self._device

    @contextmanager
    def using(self) -> Iterator[wgpu.GPUDevice]:
        """The device, with wgpu's errors turned into ours."""
        try:
            with self._lock:
                yield self._device
        except wgpu.GPUOutOfMemoryError as error:
            raise LimitError(f"the adapter is out of memory: {error.message}") from None
        except wgpu.GPUError as error:
            if _LOST in error.message:
                self.is_lost = True
                raise AdapterError(f"the device was lost ({self.adapter})") from None
            raise AdapterError(f"{self.adapter} failed: {error.message}") from None

    @contextmanager
    def if_free(self) -> Iterator[bool]:
        """Whether the device can be used in the block. It never waits, so a finalizer may ask."""
        if self._lock is not _OPENGL_LOCK:
            yield True
        elif not _OPENGL_LOCK.acquire(blocking=False):
            yield False
        else:
            try:
                yield True
            finally:
                _OPENGL_LOCK.release()

    @contextmanager
    def commands(self) -> Iterator[wgpu.GPUCommandEncoder]:
        """An encoder, submitted at the end of the block."""
        with self.using() as device:
            encoder = device.create_command_encoder()
            yield encoder
            device.queue.submit([encoder.finish()])

    def flush(self) -> None:
        """Submits the writes so far. Their staging memory is not freed before that."""
        with self.commands():  # On a lost device, submitting no commands at all would abort.
            pass

    def wait(self) -> None:
        self.check_alive()
        with self.using() as device:
            device.queue.on_submitted_work_done_sync()

    def check_alive(self) -> None:
        """Raises if the device is lost, where submitting or waiting would abort."""
        with self.using() as device:
            device.create_buffer(label="probe", size=4, usage="COPY_DST")

    def _request_device(self) -> wgpu.GPUDevice:
        adapter = self.adapter
        features = [WGPU_FEATURES[name] for name in adapter.target.features]
        features += [TIMESTAMP_QUERY] if adapter.has_timestamps else []
        try:
            with self._lock:
                return adapter.handle.request_device_sync(
                    label="wgslfuse", required_features=features
                )
        except RuntimeError as error:
            raise AdapterError(f"cannot open {adapter}: {error}") from None
