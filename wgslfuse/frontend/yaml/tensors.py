"""Reads what is declared under `inputs`, `state` and `weights`."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from wgslfuse.frontend.yaml.declarations import BAD_RANGE, InputDeclaration, Pair, SourceName
from wgslfuse.frontend.yaml.document import (
    Blame,
    Entry,
    Fields,
    Scalar,
    as_pairs,
    as_scalar,
    is_blank,
)
from wgslfuse.frontend.yaml.fields import known_fields, refuse_repeats, valid_name
from wgslfuse.frontend.yaml.syntax import Argument, Expression, parse_list
from wgslfuse.graph.graph import InputRole
from wgslfuse.graph.shape_rules import MAX_RANK
from wgslfuse.plan.dtypes import DType

_KEYS = ("shape", "dtype", "range")
_ROLES: Mapping[str, InputRole] = {"inputs": "input", "state": "state", "weights": "weight"}


def read_tensors(fields: Mapping[str, Entry]) -> tuple[InputDeclaration, ...]:
    """Of a spec or of a round: its inputs, then its state, then its weights."""
    found = [
        (role, *pair)
        for key, role in _ROLES.items()
        if key in fields
        for pair in as_pairs(fields[key], f"`{key}`")
    ]
    refuse_repeats([name for _, name, _ in found])
    return tuple(_tensor(*declared) for declared in found)


def read_dtype(entry: Entry, parse: Callable[[str], DType] = DType.parse_written) -> DType:
    with Blame(entry):
        return parse(as_scalar(entry, "a dtype").text)


def read_source(entry: Entry) -> SourceName:
    if isinstance(entry, Fields):
        raise entry.span.error("YAML read this as a mapping", "put it in quotes")
    return SourceName.parse(as_scalar(entry, "`from`"))


def _tensor(role: InputRole, key: Scalar, entry: Entry) -> InputDeclaration:
    fields, what = {"shape": entry}, f"{role} '{key.text}'"
    if isinstance(entry, Fields):
        fields = known_fields(entry, what, (*_KEYS, "from") if role == "weight" else _KEYS, {})
    if "shape" not in fields or is_blank(fields["shape"]):
        raise key.span.error(f"{what} has no shape", "a scalar's shape is []")
    shape = tuple(map(_as_extent, parse_list(fields["shape"])))
    if len(shape) > MAX_RANK:
        raise fields["shape"].span.error(f"a tensor may have at most {MAX_RANK} axes")
    declared = InputDeclaration(valid_name(key), shape, role=role)
    if "dtype" in fields:
        declared = replace(declared, dtype=read_dtype(fields["dtype"], DType.parse))
    if "range" in fields:
        declared = replace(declared, range=_range(fields["range"]))
    if "from" in fields and not is_blank(fields["from"]):
        declared = replace(declared, source=read_source(fields["from"]))
    if role == "state" and declared.dtype and declared.dtype.is_quantized:
        raise key.span.error(f"state is written, so it cannot be {declared.dtype}")
    return declared


def _as_extent(argument: Argument) -> Expression:
    if not isinstance(argument, Expression):
        raise argument.span.error("a shape holds numbers and dims, not lists")
    return argument


def _range(entry: Entry) -> Pair:
    if len(ends := parse_list(entry)) != 2:
        raise entry.span.error(BAD_RANGE)
    return Pair(ends[0], ends[1], entry.span)
