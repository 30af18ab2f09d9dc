"""Binds a list of buffers to group 0, in order."""

from collections.abc import Sequence

from wgslfuse.handwritten.declarations import Declaration
from wgslfuse.handwritten.interface import EntryPoint
from wgslfuse.handwritten.layout import ScalarLayout, members_within
from wgslfuse.plan.plan import Access, Binding, Buffer, Role
from wgslfuse.plan.uniforms import FIELD_BYTES
from wgslfuse.support.errors import CompileError

_ACCESS: dict[Role, Access] = {
    "input": "read",
    "output": "read_write",
    "state": "read_write",
    "uniform": "uniform",
}
_SPELLINGS = {"read": "storage, read", "read_write": "storage, read_write", "uniform": "uniform"}
_BY_NAME = "`bindings` as a mapping from the shader's names takes any layout"


def bind_by_position(entry: EntryPoint, buffers: Sequence[Buffer]) -> tuple[Binding, ...]:
    module = entry.module
    of_others = set().union(*map(module.reached_from, module.entry_points())) - entry.reached
    declared = [d for name, d in module.resources().items() if name not in of_others]
    variables = entry.by_slot(declared)
    for (group, number), variable in variables.items():
        name, attributes = variable.name.text, variable.attributes
        if group:
            message = f"'{name}' is in group {group}, and only group 0 is bound by a list"
            raise entry.error(attributes["group"].tokens, message, _BY_NAME)
        if number >= len(buffers):
            message = f"'{name}' is binding {number}, and `bindings` lists {len(buffers)}, from 0"
            raise entry.error(attributes["binding"].tokens, message, _BY_NAME)
    for number, buffer in enumerate(buffers):
        if (0, number) not in variables:
            raise CompileError(
                f"`bindings` lists '{buffer.name}' as binding {number}, "
                f"and '{entry.name}' has no @binding({number})",
                entry.location,
            )
    for number, buffer in enumerate(buffers):
        what = f"binding {number} is the {buffer.role} '{buffer.name}'"
        _check_access(entry, variables[0, number], what, buffer)
        entry.check_fits(variables[0, number], what, buffer.tensor_bytes, buffer.bytes)
        check_field_types(entry, variables[0, number], buffer)
    return tuple(Binding(buffer.name, _ACCESS[buffer.role]) for buffer in buffers)


def _check_access(entry: EntryPoint, variable: Declaration, what: str, buffer: Buffer) -> None:
    space, wanted = variable.address_space, _SPELLINGS[_ACCESS[buffer.role]]
    written = f"{space}, {variable.access}" if space == "storage" else space
    if written != wanted:
        raise entry.error(
            variable.template or [variable.name],
            f"{what}, so it must be var<{wanted}>, not {f'var<{written}>' if space else 'var'}",
            _BY_NAME,
        )


def check_field_types(entry: EntryPoint, variable: Declaration, buffer: Buffer) -> None:
    """A dim's bits, read as a float, are as good as zero."""
    fields = {field.slot * FIELD_BYTES: field for field in buffer.fields}
    for member in members_within(entry.layout_of(variable), buffer.bytes):
        field, layout, name = fields.get(member.offset), member.layout, member.name.text
        if field and field.is_dim and layout == ScalarLayout("f32") and name in entry.members_read:
            message = f"'{name}' is an f32, and `uniforms` holds the dim '{field.name}' there"
            raise entry.error([member.name], message, "bind it by name, and give its `fields`")
