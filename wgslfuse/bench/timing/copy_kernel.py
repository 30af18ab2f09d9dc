"""The copy that memory-bound kernels are measured against."""

from pathlib import Path

from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.plan.dtypes import WORD_BYTES, DType
from wgslfuse.plan.plan import Binding, Buffer, Case, Dispatch, Plan
from wgslfuse.plan.target import Limit
from wgslfuse.runtime.adapters import Adapter

_TEMPLATE = Path(__file__).with_name("copy.wgsl")
_HARDWARE_BYTES = 256 << 20
_SOFTWARE_BYTES = 16 << 20
_THREADS = 256
_WORKGROUPS_ACROSS = 1024


def copy_plan(adapter: Adapter) -> Plan:
    wanted = _SOFTWARE_BYTES if adapter.is_software else _HARDWARE_BYTES
    limits = adapter.target.limits
    line_bytes = _WORKGROUPS_ACROSS * _THREADS * WORD_BYTES
    lines = min(wanted, limits[Limit.BINDING_SIZE], limits[Limit.BUFFER_SIZE]) // line_bytes
    shape = (lines * line_bytes * 8 // DType.F32.storage.bits,)
    copy = Dispatch(
        file="copy.wgsl",
        source=render(
            _TEMPLATE, threads=_THREADS, threads_across=_WORKGROUPS_ACROSS * _THREADS
        ).text,
        workgroups=(_WORKGROUPS_ACROSS, lines, 1),
        workgroup_size=(_THREADS, 1, 1),
        bindings=(Binding("source", "read"), Binding("destination", "read_write")),
        bytes_moved=2 * lines * line_bytes,
    )
    buffers = (
        Buffer("source", "input", DType.F32, shape),
        Buffer("destination", "output", DType.F32, shape),
    )
    return Plan(Case("copy", "default", DType.F32), "native", buffers, (copy,))
