"""Binds a shader's variables by their names, and makes the buffers that they need."""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from wgslfuse.frontend.yaml.bindings import BindingDeclaration, StructValue
from wgslfuse.frontend.yaml.numbers import Numbers
from wgslfuse.handwritten.accesses import may_write
from wgslfuse.handwritten.by_position import check_field_types
from wgslfuse.handwritten.declarations import Declaration
from wgslfuse.handwritten.interface import EntryPoint
from wgslfuse.handwritten.layout import (
    ArrayLayout,
    Layout,
    StructLayout,
    is_runtime_sized,
    scalar_types,
)
from wgslfuse.handwritten.values import Filler
from wgslfuse.plan.dtypes import CASE_DTYPES, WORD_BYTES, DType
from wgslfuse.plan.members import Member
from wgslfuse.plan.plan import Access, Binding, Buffer, Slot
from wgslfuse.support.errors import CompileError
from wgslfuse.symbolic.shapes import ceil_div, round_up

_BINDING_ALIGNMENT = 4


class DTypeMismatchError(CompileError):
    """A variable of one float type is given a tensor of the other."""


@dataclass(frozen=True)
class Use:
    """A variable that one dispatch uses, and what the spec says of it."""

    entry: EntryPoint
    slot: Slot
    variable: Declaration
    given: BindingDeclaration
    numbers: Numbers

    @property
    def name(self) -> str:
        return self.variable.name.text

    @property
    def access(self) -> Access:
        if self.variable.address_space == "uniform":
            return "uniform"
        return "read" if self.variable.access == "read" else "read_write"

    @property
    def is_written(self) -> bool:
        return self.access == "read_write" and may_write(self.entry.module, self.name)

    @property
    def contents(self) -> Hashable:
        """The same for all uses of one tensor, or of one entry of the spec that gives values."""
        return self.given.tensor.text if self.given.tensor else self.given.span

    @property
    def filler(self) -> Filler:
        return Filler(self.entry.module.source, self.numbers)


def uses_of(
    entry: EntryPoint, bindings: Iterable[BindingDeclaration], numbers: Numbers
) -> list[Use]:
    given = {binding.variable.text: binding for binding in bindings if binding.variable}
    if not entry.resources:
        raise CompileError("it uses no buffer", entry.location)
    for variable in entry.resources:
        entry.check_is_buffer(variable)
        if (name := variable.name.text) not in given:
            message = f"'{entry.name}' uses '{name}', and `bindings` does not say what it holds"
            raise entry.error([variable.name], message)
    by_slot = entry.by_slot(entry.resources).items()
    return [Use(entry, slot, v, given[v.name.text], numbers) for slot, v in by_slot]


class Binder:
    """`buffers` starts as the spec's own, and ends as the plan's."""

    def __init__(self, buffers: Mapping[str, Buffer], dtype: DType) -> None:
        self.buffers = dict(buffers)
        self._tensors = dict(buffers)
        self._dtype = dtype
        self._names: dict[Hashable, str] = {}

    def bind(self, dispatches: Sequence[Sequence[Use]]) -> list[tuple[Binding, ...]]:
        """The bindings of each dispatch. They are in the order of their slots."""
        every = [use for uses in dispatches for use in uses]
        written = {use.contents for use in every if use.is_written}
        for use in every:
            self._declare_scratch(use)
        placed = [[(use, *self._place(use, written)) for use in uses] for uses in dispatches]
        return list(map(self._bindings, placed))

    def _bindings(self, placed: Sequence[tuple[Use, str, int]]) -> tuple[Binding, ...]:
        is_in_order = all(use.slot == (0, i) for i, (use, _, _) in enumerate(placed))
        bindings, users = [], dict[str, Use]()
        for use, name, size in placed:
            first = users.setdefault(name, use)
            if first is not use and "read_write" in (first.access, use.access):
                raise use.given.span.error(
                    f"'{use.name}' shares a buffer with '{first.name}', and one is read_write",
                    "WebGPU does not allow that in one dispatch",
                )
            # Padding would count as elements.
            is_measured = "arrayLength" in use.entry.module.words and use.access != "uniform"
            size = round_up(size, _BINDING_ALIGNMENT)
            exact = size if is_measured and size < self.buffers[name].bytes else None
            bindings.append(Binding(name, use.access, None if is_in_order else use.slot, exact))
        return tuple(bindings)

    def _declare_scratch(self, use: Use) -> None:
        if (scratch := use.given.scratch) and use.given.tensor:
            name, shape = use.given.tensor.text, use.numbers.counts(scratch.shape, "elements")
            buffer = Buffer(name, "temp", scratch.dtype or self._dtype, tuple(shape))
            if self._tensors.setdefault(name, buffer) != buffer:
                raise use.given.span.error("another scratch buffer has this name", "set `name`")

    def _place(self, use: Use, written: Container[Hashable]) -> tuple[str, int]:
        """Its buffer's name, and how many bytes of that it holds."""
        given, layout = use.given, use.entry.layout_of(use.variable)
        if not given.tensor:
            return self._place_values(use, layout, use.contents in written)
        if not (tensor := self._tensors.get(given.tensor.text)):
            raise given.tensor.span.error("no dispatch uses the variable that declares this")
        if tensor.role == "uniform":
            what = "this is `uniforms`"
            use.entry.check_fits(use.variable, what, tensor.tensor_bytes, tensor.bytes)
            check_field_types(use.entry, use.variable, tensor)
            return tensor.name, tensor.bytes
        original = given.copy_of and self._tensors[given.copy_of.text]
        members, offset, holder = _split(use, layout)
        held = [tensor, original] if original else [tensor]
        for buffer in (buffer for buffer in held if buffer.role != "temp"):
            _check_dtype(use, holder, buffer)
        size = max(layout.size, offset + _room_for(use, holder, held, offset))
        laid_out = replace(tensor, members=members, offset=offset, min_bytes=size)
        if "state" in (buffer.role for buffer in held):
            if members or offset or given.zeroed or held[-1] != tensor:
                message = "state lasts between runs, so it is bound alone, and as it is"
                raise given.span.error(message, f"write `{use.name}: {held[-1].name}`")
            return self._keep(tensor.name, laid_out), size
        if tensor.role == "input":
            return self._place_input(use, laid_out, tensor.name in written), size
        result = replace(laid_out, zeroed=given.zeroed, copy_of=original.name if original else None)
        return self._place_result(use, result), size

    def _place_values(self, use: Use, layout: Layout, is_written: bool) -> tuple[str, int]:
        assert use.given.value
        members = tuple(use.filler.fill(use.name, layout, use.given.value))
        end = max((member.end for member in members), default=0)
        size = max(layout.size, round_up(end, layout.alignment))
        use.entry.check_elements(use.variable, f"'{use.name}' holds its `value`", size)
        shape = (ceil_div(size, _BINDING_ALIGNMENT),)
        buffer = Buffer("", "constant", DType.F32, shape, members=members)
        if not is_written:
            return self._add((use.contents, members), buffer), size
        if (name := self._names.get(use.contents)) and self.buffers[name].members != members:
            raise use.given.span.error("it is written, and its dispatches lay it out differently")
        return self._add(use.contents, replace(buffer, role="temp", zeroed=True)), size

    def _place_input(self, use: Use, buffer: Buffer, is_written: bool) -> str:
        """A caller's input is never written, and has one layout. Any other use gets a copy."""
        is_exclusive = use.access == "read_write" and not is_written
        key = buffer.name, buffer.members, buffer.offset, use.name if is_exclusive else None
        if is_written or (key not in self._names and buffer.name in self._names.values()):
            return self._add(key, replace(buffer, role="temp", copy_of=buffer.name))
        return self._keep(self._names.setdefault(key, buffer.name), buffer)

    def _place_result(self, use: Use, buffer: Buffer) -> str:
        """An output or a scratch buffer, of which any one binding may say how it starts."""
        if buffer.name in self._names:
            before = self.buffers[buffer.name]
            starts = {(b.zeroed, b.copy_of) for b in (before, buffer) if b.zeroed or b.copy_of}
            headers = {(b.members, b.offset) for b in (before, buffer)}
            if len(starts) > 1 or len(headers) > 1:
                raise use.given.span.error("another binding gives this buffer other contents")
            zeroed, copy_of = starts.pop() if starts else (False, None)
            buffer = replace(buffer, zeroed=zeroed, copy_of=copy_of)
        return self._keep(self._names.setdefault(buffer.name, buffer.name), buffer)

    def _add(self, key: Hashable, buffer: Buffer) -> str:
        names = (f"{buffer.role}.{number}" for number in count())
        free = next(name for name in names if name not in self.buffers | self._tensors)
        return self._keep(self._names.setdefault(key, free), buffer)

    def _keep(self, name: str, buffer: Buffer) -> str:
        room = max(buffer.min_bytes, self.buffers.get(name, buffer).min_bytes)
        plain = replace(buffer, name=name, min_bytes=0)
        self.buffers[name] = replace(plain, min_bytes=room) if room > plain.bytes else plain
        return name


def _check_dtype(use: Use, holder: Layout, tensor: Buffer) -> None:
    """Integers may hold any bits."""
    types = scalar_types(holder)
    if types <= {*CASE_DTYPES} and tensor.dtype not in types:
        raise DTypeMismatchError(
            f"'{use.name}' holds {min(types)}, and '{tensor.tensor}' is {tensor.dtype}",
            use.entry.module.source.locate(use.variable.type),
            "pin that tensor's `dtype`, or set `dtypes`",
        )


def _split(use: Use, layout: Layout) -> tuple[tuple[Member, ...], int, Layout]:
    """The members before a tensor, where the tensor starts, and the type that holds it."""
    value = use.given.value
    if not isinstance(layout, StructLayout):
        if value:
            raise value.span.error(f"'{use.name}' is no struct, so it has no `fields`")
        return (), 0, layout
    *header, last = layout.members
    if not value and not is_runtime_sized(last.layout):
        return (), 0, layout
    value = value or StructValue(use.given.span, ())
    if not isinstance(last.layout, ArrayLayout) or last.offset % _BINDING_ALIGNMENT:
        message = f"a tensor can follow the members of '{use.name}' only as an aligned array"
        raise use.entry.error([last.name], message)
    return tuple(use.filler.fill_struct(use.name, header, value)), last.offset, last.layout


def _room_for(use: Use, holder: Layout, tensors: Sequence[Buffer], offset: int) -> int:
    """The bytes that the largest of `tensors` takes in that type."""
    tensor = max(tensors, key=lambda tensor: tensor.tensor_bytes)
    size = tensor.tensor_bytes
    if isinstance(holder, ArrayLayout) and holder.count is None:
        return round_up(size, holder.stride)
    alignment = use.entry.layout_of(use.variable).alignment
    room = round_up(offset + round_up(size, WORD_BYTES), alignment)
    use.entry.check_fits(use.variable, f"'{use.name}' holds '{tensor.tensor}'", offset + size, room)
    return size
