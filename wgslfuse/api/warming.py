"""Compiling specs ahead of their first run."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from wgslfuse.api.placement import TuningChoice, choose_device, tuning_file
from wgslfuse.api.plans import plan_for, stand_in
from wgslfuse.frontend.arguments import bind_arguments
from wgslfuse.frontend.dims import whole_dim
from wgslfuse.frontend.host_arrays import parse_dtype
from wgslfuse.frontend.yaml.discovery import load_specs
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.plan import Case
from wgslfuse.runtime.cache_stats import CacheStats
from wgslfuse.runtime.device import WgpuDevice
from wgslfuse.support.errors import InputError, LimitError, suggest

Source: TypeAlias = Spec | str | PathLike[str]
Size: TypeAlias = str | Mapping[str, int]


def warm(
    specs: Source | Iterable[Source],
    dtypes: str | Iterable[str] | None = None,
    sizes: Size | Iterable[Size] | None = None,
    *,
    fuse: bool = True,
    device: WgpuDevice | None = None,
    adapter: str | None = None,
    engine: str | None = None,
    tuning: TuningChoice = True,
) -> CacheStats:
    """Compiles the kernels of `specs` ahead of their first run, and gives the cache's figures.

    Each is a Spec, or the path of a file or a folder. Every dtype and size is taken unless some
    are named. A size is a label, or dims that replace those of a spec's first size. A case past
    the device's limits is skipped with a warning. The other arguments are as for `run`.
    """
    loaded = [spec for source in _listed(specs) for spec in _specs_in(source)]
    cases = list(_cases(loaded, _listed(dtypes), _listed(sizes)))
    home, file = choose_device(device, adapter, engine), tuning_file(tuning)
    for spec, case in cases:
        try:
            inputs = (item for item in spec.graph(case).inputs if item.role != "weight")
            blanks = {i.name: stand_in(i.node.shape, i.dtype) for i in inputs}
            call = bind_arguments(spec, blanks, case.dtype, case.dims, on_device=blanks)
            plan = plan_for(spec, call.case, home, file, fuse).at(call.values)
            check_plan(plan, home.adapter.target)
            for dispatch in plan.dispatches:
                home.pipelines.get(dispatch)
        except LimitError as error:
            warnings.warn(f"{case} is not warmed: {error.message}", stacklevel=2)
    return home.pipelines.stats()


def _listed(choice: Any) -> list[Any]:
    if isinstance(choice, Iterable) and not isinstance(choice, str | Mapping):
        return list(choice)
    return [] if choice is None else [choice]


def _specs_in(source: object) -> list[Spec]:
    if isinstance(source, Spec):
        return [source]
    if isinstance(source, str | PathLike):
        return load_specs([Path(source)])
    raise InputError(f"expected a Spec or a path, not {type(source).__name__}")


def _cases(
    specs: Sequence[Spec], dtypes: Sequence[str], sizes: Sequence[Size]
) -> Iterator[tuple[Spec, Case]]:
    if not specs:
        return
    wanted = [parse_dtype(name) for name in dtypes]
    _check_known("dtype", wanted, [dtype for spec in specs for dtype in spec.dtypes])
    labels = [size for size in sizes if not isinstance(size, Mapping)]
    _check_known("size", labels, [label for spec in specs for label in spec.sizes])
    dims = [name for size in sizes if isinstance(size, Mapping) for name in size]
    _check_known("dim", dims, [name for spec in specs for name in spec.usual_dims])
    for spec in specs:
        for size, dtype in product(sizes or spec.real_sizes, spec.dtypes):
            if (not wanted or dtype in wanted) and (case := _case(spec, size, dtype)):
                yield spec, case


def _case(spec: Spec, size: Size, dtype: DType) -> Case | None:
    if isinstance(size, str):
        return spec.case(size, dtype) if size in spec.sizes else None
    dims = {n: _extent(n, size.get(n, first), spec) for n, first in spec.usual_dims.items()}
    return Case(spec.name, "x".join(map(str, dims.values())) or "default", dtype, dims)


def _extent(name: str, value: object, spec: Spec) -> int:
    least = 0 if name in spec.bounds else 1
    if (extent := whole_dim(name, value)) < least:
        raise InputError(f"the dim '{name}' is {extent}, and must be at least {least}")
    return extent


def _check_known(what: str, given: Iterable[object], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"no spec has the {what} '{name}'", hint=suggest(str(name), known))
