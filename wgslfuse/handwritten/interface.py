"""Holds an entry point to what the spec says of it: its workgroup size and its bindings."""

from collections.abc import Sequence

from wgslfuse.handwritten.constants import Constants
from wgslfuse.handwritten.declarations import Declaration, Module
from wgslfuse.handwritten.layout import Layouts
from wgslfuse.plan.plan import Access, Buffer, Extent3, Role
from wgslfuse.support.errors import CompileError
from wgslfuse.symbolic.shapes import round_up, show_shape

ACCESS: dict[Role, Access] = {"input": "read", "output": "read_write", "uniform": "uniform"}

_SPELLINGS = {"read": "storage, read", "read_write": "storage, read_write", "uniform": "uniform"}
_WORKGROUP_ALIGNMENT = 16
"""WebGPU counts each workgroup variable as a multiple of this."""


class EntryPoint:
    def __init__(self, module: Module, name: str) -> None:
        self._module = module
        self._error = module.source.error
        self._constants = Constants(module)
        self._layouts = Layouts(module, self._constants)
        self._function = _find(module, name)
        self.location = module.source.locate([self._function.name])

        reached = module.reached_from(name)
        of_others = set().union(*map(module.reached_from, module.entry_points())) - reached
        self._used = [d for n, d in module.declarations.items() if n in reached]
        self._resources = [
            declaration
            for declared, declaration in module.declarations.items()
            if declared not in of_others
            and declaration.kind == "var"
            and declaration.address_space not in ("workgroup", "private")
        ]

    def workgroup_bytes(self) -> int:
        shared = (d for d in self._used if d.address_space == "workgroup")
        return sum(round_up(self._layouts.bytes_of(d), _WORKGROUP_ALIGNMENT) for d in shared)

    def check_overrides(self) -> None:
        for used in self._used:
            if used.kind == "override" and not used.value:
                message = f"'{used.name.text}' has no default, and nothing else sets it"
                raise self._error([used.name], message, "dims can be written as {{name}}")

    def check_workgroup_size(self, stated: Extent3) -> None:
        attribute = self._function.attributes.get("workgroup_size")
        if not attribute or not 1 <= len(attribute.arguments) <= 3:
            raise self._error(
                attribute.tokens if attribute else [self._function.name],
                "an entry point needs a @workgroup_size of 1 to 3 numbers",
            )
        written = [*map(self._constants.integer, attribute.arguments), 1, 1][:3]
        if written != list(stated):
            raise self._error(
                attribute.tokens,
                f"the workgroup size is {show_shape(written)} here, "
                f"and {show_shape(stated)} in the spec",
                "set `workgroup_size` to match",
            )

    def check_bindings(self, buffers: Sequence[Buffer]) -> None:
        by_slot: dict[int, Declaration] = {}
        for variable in self._resources:
            slot = self._slot(variable, len(buffers))
            if (first := by_slot.setdefault(slot, variable)) is not variable:
                raise self._error(
                    variable.attributes["binding"].tokens,
                    f"binding {slot} is taken by '{first.name.text}'",
                )
        for slot, buffer in enumerate(buffers):
            if slot not in by_slot:
                raise CompileError(
                    f"`bindings` lists '{buffer.name}' as binding {slot}, "
                    f"and '{self._function.name.text}' has no @binding({slot})",
                    self.location,
                )
        for slot, buffer in enumerate(buffers):
            self._check_binding(slot, by_slot[slot], buffer)

    def _slot(self, variable: Declaration, count: int) -> int:
        group, slot = (self._number(variable, name) for name in ("group", "binding"))
        if group:
            raise self._error(
                variable.attributes["group"].tokens,
                f"'{variable.name.text}' is in group {group}, and only group 0 is bound",
            )
        if not 0 <= slot < count:
            raise self._error(
                variable.attributes["binding"].tokens,
                f"'{variable.name.text}' is binding {slot}, "
                f"and `bindings` lists {count}, numbered from 0",
            )
        return slot

    def _number(self, variable: Declaration, name: str) -> int:
        attribute = variable.attributes.get(name)
        if not attribute or len(attribute.arguments) != 1:
            raise self._error([variable.name], f"'{variable.name.text}' needs a @{name}(number)")
        return self._constants.integer(attribute.arguments[0])

    def _check_binding(self, slot: int, variable: Declaration, buffer: Buffer) -> None:
        what = f"binding {slot} is the {buffer.role} '{buffer.name}'"
        space, wanted = variable.address_space, _SPELLINGS[ACCESS[buffer.role]]
        written = f"{space}, {variable.access}" if space == "storage" else space
        if written != wanted:
            raise self._error(
                variable.template or [variable.name],
                f"{what}, so it must be var<{wanted}>, not {f'var<{written}>' if space else 'var'}",
            )
        if (needed := self._layouts.bytes_of(variable)) > buffer.bytes:
            raise self._error(
                variable.type, f"{what}, of {buffer.bytes:,} bytes, and this type takes {needed:,}"
            )


def _find(module: Module, name: str) -> Declaration:
    entry_points = module.entry_points()
    if name in entry_points:
        return entry_points[name]
    source = module.source
    if found := module.declarations.get(name):
        raise source.error([found.name], f"'{name}' is not a @compute function")
    if not entry_points:
        raise CompileError("there is no @compute function", source.lines[-1].origin)
    raise source.error(
        [next(iter(entry_points.values())).name],
        f"there is no entry point '{name}'",
        f"set `entry_point` to {' or '.join(entry_points)}",
    )
