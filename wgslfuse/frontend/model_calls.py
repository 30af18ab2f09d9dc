"""Fits each call of a `Model` to one of its sizes, quickly enough to do so for every token."""

from collections.abc import Container, Mapping, Sequence
from functools import lru_cache

from numpy.typing import ArrayLike

from wgslfuse.frontend.arguments import Call, check_names, check_scales, read_arrays
from wgslfuse.frontend.dims import infer_dims, shaping_dims, whole_dims
from wgslfuse.frontend.host_arrays import stored_inputs
from wgslfuse.frontend.yaml.scope import identifier
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.plan import Case
from wgslfuse.plan.sizes import nearest_size
from wgslfuse.plan.uniforms import with_values
from wgslfuse.support.errors import InputError


class CallBinder:
    def __init__(self, spec: Spec, cases: Sequence[Case], graphs: Sequence[Graph]) -> None:
        """There is a case and a graph for each size."""
        self._spec, self._cases, self._graphs = spec, cases, graphs
        self._sizes = [{identifier(name): n for name, n in case.dims.items()} for case in cases]
        self._inputs = [item for item in graphs[0].inputs if item.role == "input"]
        self._shaping = shaping_dims(spec)
        self._dynamic = set(map(identifier, spec.dynamic))
        self._infer_dims = lru_cache(
            lambda shapes, dims: infer_dims(spec, dict(shapes), dict(dims))
        )
        first = self._sizes[0]
        differing = (name for name in first if any(s.get(name) != first[name] for s in self._sizes))
        self._needed = [name for name in differing if name not in self._shaping]

    def bind(
        self,
        inputs: Mapping[str, ArrayLike],
        dims: Mapping[str, int],
        params: Mapping[str, float],
        on_device: Container[str],
    ) -> tuple[int, Call]:
        """The place of the size that suits it, and what to run that with."""
        spec = self._spec
        check_names(spec, inputs, [item.name for item in self._inputs], params)
        arrays = read_arrays(inputs)
        dims = whole_dims(dims)
        free = {name: dims.pop(name) for name in self._dynamic - self._shaping if name in dims}
        shapes = tuple((name, array.shape) for name, array in arrays.items())
        found = self._infer_dims(shapes, tuple(dims.items())) | free
        if missing := [name for name in self._needed if name not in dims | free]:
            raise InputError(
                f"{spec.name} needs the dim '{missing[0]}', since its sizes differ in that",
                hint=f'pass dims={{"{missing[0]}": ...}}',
            )
        values = {**{name: found[identifier(name)] for name in spec.dynamic}, **params}
        graph = self._graphs[size := self._size_for(found)]
        fields = with_values(graph.uniforms, values)
        check_scales(self._inputs, arrays)
        uploads = stored_inputs([i for i in self._inputs if i.name not in on_device], arrays)
        return size, Call(self._cases[size], graph, uploads, fields)

    def _size_for(self, dims: Mapping[str, int]) -> int:
        fixed = {name: value for name, value in dims.items() if name not in self._dynamic}
        fitting = [at for at, size in enumerate(self._sizes) if fixed.items() <= size.items()]
        if not fitting:
            differing = (f"{n} = {v}" for n, v in fixed.items() if self._sizes[0].get(n) != v)
            raise InputError(
                f"no size of {self._spec.name} has {', '.join(differing)}",
                hint="add one under `sizes`, or list the dim under `dynamic`",
            )
        values = {name: dims[name] for name in self._dynamic}
        return fitting[nearest_size([self._sizes[at] for at in fitting], values, self._shaping)]
