"""Reads `shaders`: a user's own WGSL for the spec's job."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.frontend.yaml.document import (
    Entry,
    Scalar,
    Span,
    as_list,
    as_pairs,
    as_scalar,
    is_blank,
)
from wgslfuse.frontend.yaml.fields import folded, folder_name, known_fields
from wgslfuse.frontend.yaml.scope import Scope, identifier
from wgslfuse.frontend.yaml.syntax import Argument, parse_list
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.plan import UNIFORM_BUFFER, Extent3
from wgslfuse.support.errors import printable, suggest

DEFAULT_ENTRY_POINT = "main"
DEFAULT_WORKGROUP_SIZE = (64, 1, 1)
UNIFORMS = "uniforms"

_KEYS = ("file", "entry_point", "bindings", "workgroup_size", "threads")
_REQUIRED_KEYS = ("file", "bindings", "threads")
_GENERATED_PLANS = ("fused", "unfused")


@dataclass(frozen=True)
class HandwrittenShader:
    """What a spec says of one, at one size."""

    name: str
    file: Path
    entry_point: str
    bindings: tuple[str, ...]
    """The names of buffers, in the order of group 0."""
    workgroup_size: Extent3
    threads: Extent3


@dataclass(frozen=True)
class ShaderDeclaration:
    name: str
    file: Path
    entry_point: str
    bindings: tuple[Scalar, ...]
    bindings_span: Span
    workgroup_size: tuple[Argument, ...]
    threads: tuple[Argument, ...]

    def at(self, graph: Graph, dims: Mapping[str, int]) -> HandwrittenShader:
        scope = Scope(dims)
        return HandwrittenShader(
            self.name,
            self.file,
            self.entry_point,
            self._buffers(graph),
            _extent(self.workgroup_size, scope) if self.workgroup_size else DEFAULT_WORKGROUP_SIZE,
            _extent(self.threads, scope),
        )

    def _buffers(self, graph: Graph) -> tuple[str, ...]:
        inputs = [item.name for item in graph.inputs]
        outputs = [item.name + ".out" * (item.name in inputs) for item in graph.outputs]
        choices = {identifier(name): name for name in (*inputs, *outputs)}
        if graph.uniforms:
            choices.setdefault(UNIFORMS, UNIFORM_BUFFER)
        buffers: list[str] = []
        for binding in self.bindings:
            if not (buffer := choices.get(identifier(binding.text))):
                hint = suggest(binding.text, choices)
                if binding.text == UNIFORMS:
                    hint = "only a spec with `params` or `dynamic` has uniforms"
                message = f"'{printable(binding.text)}' is no input or output of this spec"
                raise binding.span.error(message, hint)
            if buffer in buffers and buffer not in inputs:
                raise binding.span.error(f"'{binding.text}' is bound twice")
            buffers.append(buffer)
        for output in outputs:
            if output not in buffers:
                raise self.bindings_span.error(
                    f"the shader '{self.name}' never binds the output '{output}'",
                    "a shader does the spec's whole job, so it writes every output",
                )
        return tuple(buffers)


def read_shaders(entry: Entry, folder: Path) -> Iterator[ShaderDeclaration]:
    """Files are found from `folder`."""
    taken = set()
    for key, value in as_pairs(entry, "`shaders`"):
        name = folder_name(key, "a shader's name")
        if folded(name) in _GENERATED_PLANS:
            raise key.span.error(f"'{name}' is reserved, for the generated plan")
        if folded(name) in taken:
            raise key.span.error(f"'{name}' differs from another shader in letter case only")
        taken.add(folded(name))
        yield _shader(key, value, folder)


def _shader(name: Scalar, entry: Entry, folder: Path) -> ShaderDeclaration:
    fields = known_fields(entry, f"the shader '{name.text}'", _KEYS, {})
    fields = {key: value for key, value in fields.items() if not is_blank(value)}
    for key in _REQUIRED_KEYS:
        if key not in fields:
            raise name.span.error(f"the shader '{name.text}' needs `{key}`")
    entry_point = fields.get("entry_point", Scalar(name.span, DEFAULT_ENTRY_POINT))
    return ShaderDeclaration(
        name=name.text,
        file=_file(as_scalar(fields["file"], "`file`"), folder),
        entry_point=_entry_point(as_scalar(entry_point, "`entry_point`")),
        bindings=tuple(as_scalar(item, "a binding") for item in as_list(fields["bindings"])),
        bindings_span=fields["bindings"].span,
        workgroup_size=_axes(fields, "workgroup_size") if "workgroup_size" in fields else (),
        threads=_axes(fields, "threads"),
    )


def _file(name: Scalar, folder: Path) -> Path:
    path = folder / name.text
    if not name.text.isprintable():
        raise name.span.error("a file's name must be printable text")
    try:
        if path.is_file():
            return path
        close = suggest(path.name, [other.name for other in path.parent.glob("*.wgsl")])
    except OSError as error:
        raise name.span.error(f"cannot read this file: {error.strerror}") from None
    raise name.span.error(f"{path}: no such file", close or "the path starts at the spec's folder")


def _entry_point(name: Scalar) -> str:
    if not name.text.isidentifier():
        raise name.span.error(f"'{printable(name.text)}' cannot name a WGSL function")
    return name.text


def _axes(fields: Mapping[str, Entry], key: str) -> tuple[Argument, ...]:
    if not 1 <= len(axes := parse_list(fields[key])) <= 3:
        raise fields[key].span.error(f"`{key}` takes 1 to 3 numbers, and this is {len(axes)}")
    return axes


def _extent(axes: tuple[Argument, ...], scope: Scope) -> Extent3:
    counts = list(map(scope.integer, axes))
    for count, axis in zip(counts, axes, strict=True):
        if count < 1:
            raise axis.span.error(f"a count of threads must be at least 1, and this is {count}")
    x, y, z, *_ = *counts, 1, 1
    return x, y, z
