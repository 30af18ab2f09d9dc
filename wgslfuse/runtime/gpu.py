"""An open device, and the one way to submit work to it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import wgpu

from wgslfuse.runtime.adapters import TIMESTAMP_QUERY, Adapter
from wgslfuse.support.errors import AdapterError, LimitError


class Gpu:
    def __init__(self, adapter: Adapter, device: wgpu.GPUDevice | None = None) -> None:
        """Opens a device with all that `adapter` has, unless one is given."""
        self.adapter = adapter
        self.is_lost = False
        self._lock = adapter.engine.lock_for(adapter.backend)
        self._device = device or self._request_device()

    @property
    def handle(self) -> wgpu.GPUDevice:
        """For a caller's own code. Ours goes through `using`."""
        return self._device

    @contextmanager
    def using(self) -> Iterator[wgpu.GPUDevice]:
        """The device, with the engine's errors turned into ours."""
        api = self.adapter.engine.api
        with self._lock or nullcontext():
            try:
                yield self._device
            except (api.GPUError, RuntimeError) as error:
                self._raise_if_lost(error)
                if isinstance(error, api.GPUOutOfMemoryError):
                    raise LimitError(f"the adapter is out of memory: {error.message}") from None
                if isinstance(error, api.GPUError):
                    raise AdapterError(f"{self.adapter} failed: {error.message}") from None
                raise
            self._raise_if_lost(None)

    @contextmanager
    def if_free(self) -> Iterator[bool]:
        """Whether the device can be used in the block. It never waits, so a finalizer may ask."""
        if self._lock is None:
            yield True
        elif not self._lock.acquire(blocking=False):
            yield False
        else:
            try:
                yield True
            finally:
                self._lock.release()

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

    def drain(self) -> None:
        """Frees the staging memory of the writes so far."""
        self.flush()
        self.wait()

    def wait(self) -> None:
        self.check_alive()
        with self.using() as device:
            device.queue.on_submitted_work_done_sync()

    def check_alive(self) -> None:
        """Raises if the device is lost, where submitting or waiting would abort."""
        with self.using() as device:
            device.create_buffer(label="probe", size=4, usage="COPY_DST")

    def _raise_if_lost(self, error: Exception | None) -> None:
        if self.adapter.engine.is_lost(self._device, error):
            self.is_lost = True
            raise AdapterError(f"the device was lost ({self.adapter})") from None

    def _request_device(self) -> wgpu.GPUDevice:
        adapter = self.adapter
        features = [adapter.engine.feature_names[name] for name in adapter.target.features]
        features += [TIMESTAMP_QUERY] if adapter.has_timestamps else []
        try:
            with self._lock or nullcontext():
                return adapter.engine.request_device(adapter.handle, features)
        except RuntimeError as error:
            raise AdapterError(f"cannot open {adapter}: {error}") from None
