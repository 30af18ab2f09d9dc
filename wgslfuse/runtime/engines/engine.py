"""What differs between engines. All else is wgpu-py's API, which each of them has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from threading import RLock
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from wgslfuse.plan.target import SubgroupMatrix
from wgslfuse.support.errors import CompileError

if TYPE_CHECKING:
    import wgpu

Step: TypeAlias = "tuple[wgpu.GPUComputePipeline, wgpu.GPUBindGroup, Sequence[int]]"
"""A dispatch with one bind group."""


@dataclass(frozen=True)
class Diagnostic:
    """Why a shader does not compile."""

    cause: str
    span: tuple[int, int, int] | None = None
    """A line of the source, and the start and the end of the characters at fault. All from 0."""


class RefusedShaderError(CompileError):
    """Its message has all that the engine said."""

    diagnostic: Diagnostic


class Engine(ABC):
    name: ClassVar[str]
    api: ClassVar[Any]
    """Its Python package."""
    native_module: ClassVar[str]
    """The one that has its `lib` and its `ffi`."""
    feature_names: ClassVar[Mapping[str, str]]
    """The features that kernels can use: a browser's name for each, and the engine's."""
    takes_enable_subgroups: ClassVar[bool]
    shows_loop_counts: ClassVar[bool]
    """Both are as on a Target."""
    driver_hint: ClassVar[str]
    """What to do on Linux if it finds no adapter."""

    @abstractmethod
    def adapters(self) -> list[wgpu.GPUAdapter]: ...

    @abstractmethod
    def lock_for(self, backend: str) -> RLock | None:
        """To hold while using a device, if two threads must not at once."""

    @abstractmethod
    def is_lost(self, device: wgpu.GPUDevice, error: Exception | None) -> bool:
        """After a use of `device`, which may have raised an `error`."""

    @abstractmethod
    def timestamp_period(self, device: wgpu.GPUDevice) -> float:
        """Nanoseconds in a tick."""

    @abstractmethod
    def bytes_wanted(self, message: str) -> int | None:
        """If an error says that a binding is too small: how large it must be."""

    @abstractmethod
    def diagnose(self, message: str, source: str) -> Diagnostic:
        """From the text of a failed compile."""

    def request_device(self, adapter: wgpu.GPUAdapter, features: list[str]) -> wgpu.GPUDevice:
        return adapter.request_device_sync(label="wgslfuse", required_features=features)

    def encode(self, compute: wgpu.GPUComputePassEncoder, steps: Iterable[Step]) -> None:
        """By the C calls. Their wrappers cost ten times as much, and errors come later anyway.

        The caller keeps the pipelines and the bind groups alive until the commands are submitted.
        """
        native, encoder = import_module(self.native_module), compute._internal
        lib, no_offsets = native.lib, native.ffi.NULL
        for pipeline, bind_group, workgroups in steps:
            lib.wgpuComputePassEncoderSetPipeline(encoder, pipeline._internal)
            lib.wgpuComputePassEncoderSetBindGroup(encoder, 0, bind_group._internal, 0, no_offsets)
            lib.wgpuComputePassEncoderDispatchWorkgroups(encoder, *workgroups)

    def subgroup_matrices(self, adapter: wgpu.GPUAdapter) -> list[SubgroupMatrix]:
        return []
