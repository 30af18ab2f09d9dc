"""A model's weights as arrays. Each is made when it is asked for, so none need be held."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import cast

import numpy as np

from wgslfuse.frontend.checkpoints import Checkpoint, Read, WeightsChoice, open_checkpoint
from wgslfuse.frontend.host_arrays import quantized, stored
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.graph.graph import Graph, Input
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.weights.folding import only_moves
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError


class DeclaredWeights(Mapping[str, Array]):
    """By buffer, for a Graph as it is written. Floats keep their source's precision."""

    def __init__(self, graph: Graph, read: Read) -> None:
        self._read = read
        self._items = {item.name: item for item in graph.weights}
        self._codes = {s.name: c for c, s in pairwise(graph.weights) if c.quantized}
        self._scales: dict[Input, Array] = {}
        """Found beside their codes, and soon asked for."""

    def __getitem__(self, name: str) -> Array:
        if codes := self._codes.get(name):
            return self._scales.pop(codes) if codes in self._scales else self._quantized(codes)[1]
        item = self._items[name]
        if item.quantized:
            values, self._scales[item] = self._quantized(item)
        else:
            values = self._read(item)
        return stored(_named(item), values, item.dtype) if item.dtype.is_integer else values

    def _quantized(self, item: Input) -> tuple[Array, Array]:
        assert item.quantized
        return quantized(_named(item), self._read(item), item.quantized)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


def _named(weight: Input) -> str:
    return f"weight '{weight.source}'"


class StoredWeights(Mapping[str, Array]):
    """By buffer, as a Graph's kernels read them."""

    def __init__(self, graph: Graph, read: Read) -> None:
        written = graph.as_written or graph
        self.declared = DeclaredWeights(written, read)
        self._names = {item.node: item.name for item in written.weights}
        self._items = {item.name: item for item in graph.weights}

    def __getitem__(self, name: str) -> Array:
        item = self._items[name]
        values: dict[Node, Array] = {}
        for node in in_order([item.recipe or item.node]):
            values[node] = self._value(node, [values[operand] for operand in node.operands])
        return stored(f"weight '{name}'", values[node], item.dtype)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def _value(self, node: Node, operands: list[Array]) -> Array:
        if not node.op:
            return np.array(node.constant) if node.is_number else self.declared[self._names[node]]
        if only_moves(node):  # With no need of float64, which is four times the memory.
            return np.asarray(node.op.reference(*operands, **node.attrs))
        with np.errstate(all="ignore"):
            return node.compute([np.asarray(operand, np.float64) for operand in operands])


def checkpoint_for(spec: Spec, choice: WeightsChoice | None = None) -> Checkpoint:
    """The one that is given, or else the spec's own."""
    if choice is not None and not spec.is_model:
        raise InputError(f"{spec.name} has no `weights` to load")
    if (source := spec.checkpoint if choice is None else choice) is None and spec.is_model:
        hint = "name a .safetensors file, or a folder: as `checkpoint`, weights= or --weights"
        raise InputError(f"{spec.name} has weights, and no checkpoint to load them from", hint=hint)
    return open_checkpoint({} if source is None else source)


def weights_from(checkpoint: Checkpoint, graph: Graph) -> StoredWeights:
    return StoredWeights(graph, checkpoint.reader((graph.as_written or graph).weights))


def with_weights(arrays: dict[str, Array], weights: Mapping[str, Array]) -> Mapping[str, Array]:
    """Both as one, with no weight made before it is asked for."""
    return ChainMap(arrays, cast(dict[str, Array], weights))
