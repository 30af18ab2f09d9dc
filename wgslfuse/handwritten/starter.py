"""Drafts a spec for a shader: all that its source says, and a TODO for each thing it cannot."""

import json
import keyword
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from wgslfuse.compiler.wgsl.preprocessor import undefined_placeholders
from wgslfuse.frontend.yaml.scope import RESERVED_NAMES
from wgslfuse.handwritten.accesses import first_read, may_write
from wgslfuse.handwritten.declarations import Declaration
from wgslfuse.handwritten.interface import DEFAULT_ENTRY_POINT, EntryPoint
from wgslfuse.handwritten.layout import (
    ArrayLayout,
    Layout,
    MemberLayout,
    ScalarLayout,
    StructLayout,
    scalar_types,
)
from wgslfuse.handwritten.planning import read_module
from wgslfuse.plan.dtypes import CASE_DTYPES, DType
from wgslfuse.support.errors import CompileError

SHADER_NAME = "mine"

_SAMPLE_EXTENT = 256
_IN_PLACE = "# TODO: it is read too. If it only adds up, write `start: zeros` instead"
_MOST_VALUES = 16
"""A longer array is taken for a tensor."""


@dataclass(frozen=True)
class _Variable:
    name: str
    layout: Layout
    holds_values: bool
    is_written: bool
    first_read: int | None
    is_atomic: bool
    users: int
    """How many entry points."""

    @property
    def tensor(self) -> str:
        return self.name + "_" * (keyword.iskeyword(self.name) or self.name in RESERVED_NAMES)

    @property
    def header(self) -> Sequence[MemberLayout]:
        """The members that come before its tensor."""
        layout = self.layout
        return (
            layout.members[:-1]
            if isinstance(layout, StructLayout) and _ends_in_tensor(layout)
            else ()
        )

    @property
    def dtype(self) -> DType:
        return DType.F16 if DType.F16 in scalar_types(_holder(self.layout)) else DType.F32


def draft_spec(shader: Path, path_from_spec: str) -> str:
    try:
        return "".join(f"{line}\n" for line in _Draft(shader).lines(path_from_spec))
    except CompileError as error:
        if (place := error.location) and place.text.startswith("{{", place.column - 1):
            message = "this is no number, and a spec fills in only its dims and `dtype`"
            raise CompileError(message, place, "write it out, or set it with #define") from None
        raise


class _Draft:
    def __init__(self, shader: Path) -> None:
        placeholders = undefined_placeholders(shader)
        self._dims = {name: _SAMPLE_EXTENT for name in placeholders if name != "dtype"}
        self._module = module = read_module(shader, {**self._dims, "dtype": DType.F32})
        names = [*module.entry_points()] or [DEFAULT_ENTRY_POINT]
        self._entries = [EntryPoint(module, name, {}) for name in names]
        self._variables = [v for d in module.resources().values() if (v := self._variable(d))]
        if not self._variables:
            raise CompileError("it uses no buffer", self._entries[0].location)
        tensors = [v for v in self._variables if not v.holds_values]
        written = [v for v in tensors if v.is_written]
        # Of what several entry points share, the last is most likely the result.
        self._outputs = [v for v in written if v.users == 1] or written[-1:]
        self._scratch = [v for v in written if v not in self._outputs]
        in_place = [v for v in self._outputs if v.first_read == 0 and not v.is_atomic]
        self._inputs = [v for v in tensors if not v.is_written or v in in_place] or self._outputs
        found = {variable.dtype for variable in (*self._inputs, *self._outputs)}
        self._dtypes = [DType.F16 if DType.F16 in found else DType.F32]
        if "dtype" in placeholders:
            self._dtypes = [DType.F32, DType.F16]
        self._is_mixed = len(found) > 1

    def _variable(self, declared: Declaration) -> _Variable | None:
        name = declared.name.text
        if not (users := [entry for entry in self._entries if name in entry.reached]):
            return None
        users[0].check_is_buffer(declared)
        layout = users[0].layout_of(declared)
        is_written = declared.access == "read_write" and may_write(self._module, name)
        is_fixed = not isinstance(layout, ArrayLayout) and not _ends_in_tensor(layout)
        are_numbers = is_fixed or scalar_types(_holder(layout)).isdisjoint(CASE_DTYPES)
        holds_values = declared.address_space == "uniform" or (are_numbers and not is_written)
        last = layout.members[-1].name.text if isinstance(layout, StructLayout) else None
        read = first_read(self._module, name, last)
        reached = (self._module.declarations[n] for n in self._module.reached_from(name))
        is_atomic = any("atomic" in declaration.mentions for declaration in reached)
        return _Variable(name, layout, holds_values, is_written, read, is_atomic, len(users))

    def lines(self, file: str) -> Iterator[str]:
        yield "# Fill in each line that is marked TODO. Numbers may be arithmetic on dims."
        yield f"dtypes: [{', '.join(self._dtypes)}]"
        dims = ", ".join(f"{k}: {v}" for k, v in (self._dims or {"n": _SAMPLE_EXTENT}).items())
        yield from ("", "sizes:", _todo(f"  small: {{{dims}}}", "your dims"))
        yield from ("", "inputs:", *_indented(self._input_lines()))
        yield ""
        yield _todo("ops:", "what the shader computes. `wgslfuse ops` lists the ops")
        if self._names_outputs:
            yield from (f"  # - {output.tensor} = ..." for output in self._outputs)
            yield f"outputs: [{', '.join(map(self._output_entry, self._outputs))}]"
        else:
            yield f"  # - {self._inputs[0].tensor if self._inputs else 'x'} * 2"
        yield from ("", "shaders:", f"  {SHADER_NAME}:")
        yield from _indented(_indented(self._shader_lines(file)))

    @property
    def _names_outputs(self) -> bool:
        return len(self._outputs) > 1 or any(map(self._is_pinned, self._outputs))

    def _is_pinned(self, variable: _Variable) -> bool:
        return self._is_mixed and variable.dtype is DType.F32

    def _output_entry(self, output: _Variable) -> str:
        name = _text(output.tensor)
        return f"{name}: {output.dtype}" if self._is_pinned(output) else name

    def _input_lines(self) -> Iterator[str]:
        for variable in self._inputs:
            key, wanted = f"{_text(variable.tensor)}:", "its shape, such as [n]"
            if self._is_pinned(variable):
                yield from (key, _todo("  shape:", wanted), f"  dtype: {variable.dtype}")
            else:
                yield _todo(key, wanted)

    def _shader_lines(self, file: str) -> Iterator[str]:
        yield f"file: {_text(file)}"
        yield "bindings:"
        for variable in self._variables:
            yield from _indented(self._binding_lines(variable))
        yield from self._override_lines()
        grid = _todo("workgroups:", "what your host dispatches, as [x, y, z]")
        if len(self._entries) == 1:
            yield grid
            return
        yield _todo("dispatches:", "keep those that run, in their order")
        for entry in self._entries:
            yield from (f"  - entry_point: {_text(entry.name)}", f"    {grid}")

    def _binding_lines(self, variable: _Variable) -> Iterator[str]:
        key, layout = f"{_text(variable.name)}:", variable.layout
        if variable.holds_values:
            part = "fields" if isinstance(layout, StructLayout) else "value"
            yield from (key, *_indented(self._value_lines(part, layout)))
            return
        parts = [*self._tensor_lines(variable)]
        if variable.header:
            parts += ["fields:", *_indented(self._member_lines(variable.header))]
        yield from (key, *_indented(parts))

    def _tensor_lines(self, variable: _Variable) -> Iterator[str]:
        if variable in self._inputs:
            line = f"input: {_text(variable.tensor)}"
            yield f"{line}  {_IN_PLACE}" if variable.is_written else line
        if variable in self._scratch:
            yield _todo("scratch:", "its shape. If it is a result, make it an `output`")
            yield from [f"dtype: {variable.dtype}"] * self._is_pinned(variable)
        elif variable in self._outputs:
            yield f"output: {_text(variable.tensor) if self._names_outputs else 'out'}"
        if variable.is_written and variable.first_read == 0 and variable not in self._inputs:
            yield "start: zeros"
        elif variable in self._outputs and variable.first_read:
            yield "# TODO: it is read too. If it starts as an input, add `input: NAME`"

    def _value_lines(self, name: str, layout: Layout) -> Iterator[str]:
        if isinstance(layout, StructLayout):
            yield from (f"{name}:", *_indented(self._member_lines(layout.members)))
        else:
            yield _todo(f"{name}:", _describe(layout))

    def _member_lines(self, members: Iterable[MemberLayout]) -> Iterator[str]:
        for member in members:
            if (name := member.name.text) in self._entries[0].members_read:
                yield from self._value_lines(_text(name), member.layout)
            else:
                yield f"{_text(name)}: 0  # The shader never reads it."

    def _override_lines(self) -> Iterator[str]:
        used = set().union(*(entry.reached for entry in self._entries))
        overrides = {n: d for n, d in self._module.of_kind("override").items() if n in used}
        if overrides:
            yield "overrides:  # A list, such as [8, 16], is a sweep."
        for name, declared in overrides.items():
            if declared.value:
                yield f"  # {_text(name)}: {''.join(t.text for t in declared.value).rstrip('u')}"
            else:
                yield _todo(f"  {_text(name)}:", "it has no default")


def _ends_in_tensor(layout: Layout) -> bool:
    last = _holder(layout)
    return isinstance(last, ArrayLayout) and (last.count is None or last.count > _MOST_VALUES)


def _holder(layout: Layout) -> Layout:
    return layout.members[-1].layout if isinstance(layout, StructLayout) else layout


def _describe(layout: Layout) -> str:
    if isinstance(layout, ScalarLayout):
        return f"one {layout.type}"
    if isinstance(layout, ArrayLayout):
        count = layout.count or "any length"
        return f"a list of {count}, each {_describe(layout.element)}"
    return f"a mapping of {', '.join(member.name.text for member in layout.members)}"


def _todo(line: str, wanted: str) -> str:
    return f"{line}  # TODO: {wanted}"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _text(value: str) -> str:
    """Quoted, if YAML would read it as anything else."""
    is_plain = yaml.safe_dump(value, allow_unicode=True).startswith(f"{value}\n")
    return value if is_plain else json.dumps(value, ensure_ascii=False)
