"""Reads a shader's `bindings`: what each of its variables holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from wgslfuse.frontend.yaml.document import (
    Blame,
    Entry,
    Fields,
    Items,
    Scalar,
    Span,
    as_list,
    as_pairs,
    as_scalar,
    is_blank,
)
from wgslfuse.frontend.yaml.fields import known_fields, refuse_blank
from wgslfuse.frontend.yaml.scope import identifier
from wgslfuse.frontend.yaml.syntax import Argument, parse_argument, parse_list
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import OUTPUT_SUFFIX, UNIFORM_BUFFER, output_buffer_name
from wgslfuse.support.errors import printable, suggest

UNIFORMS = "uniforms"
ZEROS = "zeros"
INTEGER_SCRATCH = ("u32", "i32")
"""These take the room of an f32."""

_KEYS = ("input", "output", "fields", "value", "scratch", "dtype", "name", "start")
_NEEDS = {"dtype": ("scratch",), "name": ("scratch",), "start": ("output", "scratch")}
_EXCLUDES = {
    "value": ("input", "output", "fields", "scratch"),
    "scratch": ("input", "output"),
    "start": ("input",),
}


@dataclass(frozen=True)
class ListValue:
    span: Span
    items: tuple[Value, ...]


@dataclass(frozen=True)
class StructValue:
    span: Span
    fields: tuple[tuple[Scalar, Value], ...]


Value = Argument | ListValue | StructValue


@dataclass(frozen=True)
class Scratch:
    shape: tuple[Argument, ...]
    dtype: DType | None


@dataclass(frozen=True)
class BindingDeclaration:
    """Once it is resolved, its tensors go by the names of their buffers."""

    variable: Scalar | None
    """None in a list, whose bindings go by position."""
    tensor: Scalar | None = None
    role: str | None = None
    """What `tensor` must be, if the spec says."""
    copy_of: Scalar | None = None
    """The input that a shader which works in place finds in its output."""
    zeroed: bool = False
    scratch: Scratch | None = None
    value: Value | None = None
    """The whole variable's, or with a tensor, that of the members before it."""

    @property
    def span(self) -> Span:
        place = self.variable or self.tensor
        assert place
        return place.span


def read_bindings(entry: Entry) -> tuple[BindingDeclaration, ...]:
    if isinstance(entry, Fields):
        return tuple(_named(variable, item) for variable, item in entry.pairs)
    return tuple(BindingDeclaration(None, as_scalar(item, "a binding")) for item in as_list(entry))


def _named(variable: Scalar, entry: Entry) -> BindingDeclaration:
    what = f"the binding '{variable.text}'"
    refuse_blank(variable, entry)
    if isinstance(entry, Scalar):
        return BindingDeclaration(variable, entry)
    if isinstance(entry, Items):
        raise entry.span.error(f"{what} is a list", "write {value: [...]} for a vector")
    given = known_fields(entry, what, _KEYS, {})
    _check_keys(entry, what, given)
    binding = BindingDeclaration(variable, zeroed="start" in given)
    if "start" in given and as_scalar(given["start"], "`start`").text != ZEROS:
        raise given["start"].span.error(f"`start` can only be {ZEROS}", "`input` starts it as one")
    if "fields" in given:
        as_pairs(given["fields"], "`fields`")
    if values := given.get("fields") or given.get("value"):
        binding = replace(binding, value=_value(values))
    names = {k: as_scalar(given[k], f"`{k}`") for k in ("input", "output", "name") if k in given}
    if "scratch" in given:
        scratch = Scratch(parse_list(given["scratch"]), _scratch_dtype(given.get("dtype")))
        return replace(binding, tensor=names.get("name", variable), role="scratch", scratch=scratch)
    if "output" in given:
        return replace(binding, tensor=names["output"], role="output", copy_of=names.get("input"))
    return replace(binding, tensor=names.get("input"), role="input")


def _check_keys(entry: Fields, what: str, given: Mapping[str, Entry]) -> None:
    if not given:
        raise entry.span.error(f"{what} is empty")
    for key, value in entry.pairs:
        refuse_blank(key, value)
        if (needs := _NEEDS.get(key.text)) and given.keys().isdisjoint(needs):
            raise key.span.error(f"`{key.text}` goes with `{'` or `'.join(needs)}`")
        if other := next((k for k in _EXCLUDES.get(key.text, ()) if k in given), None):
            raise key.span.error(f"`{key.text}` cannot go with `{other}`")


def _scratch_dtype(entry: Entry | None) -> DType | None:
    if entry is None:
        return None
    with Blame(entry):
        name = as_scalar(entry, "a dtype").text
        return DType.F32 if name in INTEGER_SCRATCH else DType.parse_written(name)


def _value(entry: Entry) -> Value:
    if isinstance(entry, Fields):
        for name, item in entry.pairs:
            refuse_blank(name, item)
        return StructValue(entry.span, tuple((name, _value(item)) for name, item in entry.pairs))
    if isinstance(entry, Items):
        return ListValue(entry.span, tuple(map(_value, entry.items)))
    items = () if is_blank(entry) else parse_list(entry)
    return ListValue(entry.span, items) if len(items) > 1 else parse_argument(entry)


class BufferNames:
    """Those that a shader's bindings may name, as the spec spells them."""

    def __init__(self, graph: Graph, bindings: Iterable[BindingDeclaration]) -> None:
        self.inputs = [item.name for item in graph.inputs]
        self.outputs = [output_buffer_name(o.name, self.inputs) for o in graph.outputs]
        scratch = [
            binding.tensor.text for binding in bindings if binding.scratch and binding.tensor
        ]
        inputs = {identifier(name): name for name in self.inputs}
        outputs = {identifier(name): name for name in self.outputs}
        outputs |= {identifier(i.name): i.name for i in graph.inputs if i.role == "state"}
        temps = {identifier(name): f"temp.{name}" for name in scratch}
        uniforms = {UNIFORMS: UNIFORM_BUFFER} if graph.uniforms else {}
        self._by_role = {
            None: uniforms | temps | inputs | outputs,
            "input": inputs,
            "output": outputs
            | {k.removesuffix(OUTPUT_SUFFIX): name for k, name in outputs.items()},
            "scratch": temps,
        }

    def resolve(self, binding: BindingDeclaration) -> BindingDeclaration:
        return replace(
            binding,
            tensor=binding.tensor and self._buffer(binding, binding.tensor, binding.role),
            copy_of=binding.copy_of and self._buffer(binding, binding.copy_of, "input"),
        )

    def _buffer(self, binding: BindingDeclaration, name: Scalar, role: str | None) -> Scalar:
        choices = self._by_role[role]
        if buffer := choices.get(identifier(name.text)):
            return Scalar(name.span, buffer)
        hint = suggest(name.text, choices)
        if name.text == UNIFORMS:
            hint = "only a spec with `params` or `dynamic` has uniforms"
        elif binding.variable and not role:
            hint = "; ".join(filter(None, [hint, "a number is written {value: ...}"]))
        message = f"'{printable(name.text)}' is no {role or 'input or output'} of this spec"
        raise name.span.error(message, hint)
