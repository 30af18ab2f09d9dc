"""Where a call runs, and what code is written for there."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from wgslfuse.plan.target import Target
from wgslfuse.plan.tuning import find_tuning
from wgslfuse.runtime.device import Device, WgpuDevice, adopt_device, open_device
from wgslfuse.runtime.tensor import Tensor, home_of
from wgslfuse.support.errors import InputError

TuningChoice: TypeAlias = str | PathLike[str] | bool


def choose_device(
    device: WgpuDevice | None, adapter: str | None, arrays: Iterable[object] = ()
) -> Device:
    """The one that is named; else the one that holds the tensors; else the best adapter's."""
    if device is not None and adapter is not None:
        raise InputError("pass device= or adapter=, and not both")
    if device is not None:
        return adopt_device(device)
    if adapter is None:
        for array in arrays:
            if isinstance(array, Tensor):
                return home_of(array)
    return open_device(adapter)


def tuning_file(tuning: TuningChoice) -> Path | None:
    return None if tuning is False else find_tuning(None if tuning is True else tuning)


def target_for(device: Device, tuning: Path | None) -> Target:
    return device.adapter.tuned_target(tuning) if tuning else device.adapter.target
