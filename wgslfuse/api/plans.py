"""The plans of specs that have been run, so that their code is written once."""

from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

import numpy as np

from wgslfuse.api.placement import target_for
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.frontend.yaml.scope import identifier
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Case, Plan
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.lru import Lru
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.shapes import Shape, nominal_shape

MAX_PLANS = 256

_plans: Lru[Hashable, Plan] = Lru(MAX_PLANS)


def plan_for(spec: Spec, case: Case, device: Device, tuning: Path | None, fused: bool) -> Plan:
    def generate() -> Plan:
        return compile_graph(spec.graph(case), case, target_for(device, tuning), fused=fused).plan

    # The device is not in the key, which would keep a caller's device open.
    target = device.adapter.target
    machine = str(device.adapter), target.features, tuple(target.limits.values())
    dims = frozenset((identifier(name), value) for name, value in case.dims.items())
    return _plans.get((spec, case.dtype, dims, fused, machine, _version(tuning)), generate)[0]


def stand_in(shape: Shape, dtype: DType) -> Array:
    """An array with no memory, for where only a shape and a dtype choose the plan."""
    return np.broadcast_to(np.zeros((), dtype.numpy), nominal_shape(shape))


def _version(file: Path | None) -> Hashable:
    if file:
        with suppress(OSError):
            status = file.stat()
            return file, status.st_ino, status.st_mtime_ns, status.st_size
    return file
