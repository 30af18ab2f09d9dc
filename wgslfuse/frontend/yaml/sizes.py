"""Reads a spec's `dims`, `sizes` and `dynamic`."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from wgslfuse.frontend.yaml.declarations import Pair, bounds_at
from wgslfuse.frontend.yaml.document import (
    Entry,
    Fields,
    Scalar,
    Span,
    as_list,
    as_pairs,
    as_scalar,
)
from wgslfuse.frontend.yaml.fields import folded, folder_name, refuse_repeats, valid_name
from wgslfuse.frontend.yaml.scope import Scope
from wgslfuse.frontend.yaml.syntax import parse_argument, parse_list
from wgslfuse.support.errors import suggest
from wgslfuse.symbolic.index import MAX_ELEMENTS

Sizes = dict[str, dict[str, int]]
_Extent = Callable[[Scalar, Entry], int]


def read_dims(entry: Entry) -> dict[str, int]:
    pairs = as_pairs(entry, "`dims`")
    refuse_repeats([name for name, _ in pairs])
    return {valid_name(name).text: _extent(value, {}, least=1) for name, value in pairs}


def read_sizes(entry: Entry | None, dims: Mapping[str, int], dynamic: Entry | None) -> Sizes:
    """Each has `dims` too. Only a dynamic dim with bounds of its own may be 0."""
    bounded = {name.text for name, _ in dynamic.pairs} if isinstance(dynamic, Fields) else set()

    def extent(name: Scalar, value: Entry) -> int:
        return _extent(value, dims, least=0 if name.text in bounded else 1)

    sizes = (_sizes(entry, extent) if entry else None) or {"default": {}}
    return {label: {**dims, **own} for label, own in sizes.items()}


def read_dynamic(entry: Entry, sizes: Sizes) -> tuple[dict[str, int], dict[str, Pair]]:
    """Each dim's largest value at any size, and the bounds that are stated."""
    pairs = entry.pairs if isinstance(entry, Fields) else ()
    listed = () if isinstance(entry, Fields) else as_list(entry)
    names = [name for name, _ in pairs] + [as_scalar(item, "a dynamic dim") for item in listed]
    refuse_repeats(names)
    bounds = {name.text: _bounds(name, value) for name, value in pairs}
    largest = {}
    for name in names:
        for label, dims in sizes.items():
            if name.text not in dims:
                hint = suggest(name.text, dims) or "give it a value under `sizes`"
                raise name.span.error(f"the size '{label}' has no dim '{name.text}'", hint)
        if pair := bounds.get(name.text):
            fixed = ({k: v for k, v in dims.items() if k not in bounds} for dims in sizes.values())
            largest[name.text] = max(bounds_at(pair, dims)[1] for dims in fixed)
        else:
            largest[name.text] = max(dims[name.text] for dims in sizes.values())
        if largest[name.text] > MAX_ELEMENTS:
            raise name.span.error(f"a dynamic dim may go up to {MAX_ELEMENTS:,}")
    return largest, bounds


def _bounds(name: Scalar, entry: Entry) -> Pair:
    if len(ends := parse_list(entry)) != 2:
        hint = f"write `{name.text}: [1, 512]`"
        raise name.span.error(f"'{name.text}' needs its least and its most", hint)
    return Pair(ends[0], ends[1], entry.span)


def _sizes(entry: Entry, extent: _Extent) -> Sizes:
    pairs = as_pairs(entry, "`sizes`")
    if not any(isinstance(value, Fields) for _, value in pairs):
        return _sweep(entry.span, pairs, extent) if pairs else {}
    sizes: Sizes = {}
    taken = set()
    for key, value in pairs:
        if not isinstance(value, Fields):
            raise key.span.error("`sizes` holds either labels with their dims, or a sweep of dims")
        label = folder_name(key, "a size's label")
        if label == "all":
            raise key.span.error("'all' is reserved, for `--size all`")
        if folded(label) in taken:
            raise key.span.error(f"'{label}' differs from another label in letter case only")
        taken.add(folded(label))
        refuse_repeats([dim for dim, _ in value.pairs])
        sizes[label] = {valid_name(dim).text: extent(dim, number) for dim, number in value.pairs}
    return sizes


def _sweep(span: Span, pairs: Sequence[tuple[Scalar, Entry]], extent: _Extent) -> Sizes:
    choices = {
        valid_name(dim).text: [extent(dim, n) for n in as_list(entry)] for dim, entry in pairs
    }
    for dim, _ in pairs:
        if not choices[dim.text]:
            raise dim.span.error(f"'{dim.text}' has no value")
    refuse_repeats([dim for dim, _ in pairs])
    return {
        folder_name(Scalar(span, "x".join(map(str, extents))), "a size's label"): dict(
            zip(choices, extents, strict=True)
        )
        for extents in itertools.product(*choices.values())
    }


def _extent(entry: Entry, dims: Mapping[str, int], least: int) -> int:
    value = Scope(dims).integer(parse_argument(entry))
    if value < least:
        raise entry.span.error(f"a dim must be at least {least}, and this is {value}")
    return value
