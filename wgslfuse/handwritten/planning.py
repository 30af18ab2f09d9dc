"""From a spec's entry under `shaders` to a Plan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from wgslfuse.compiler.passes.allocate import allocate_buffers
from wgslfuse.compiler.wgsl.preprocessor import TracedLine, trace
from wgslfuse.frontend.yaml.document import Scalar
from wgslfuse.frontend.yaml.numbers import Numbers
from wgslfuse.frontend.yaml.shaders import DispatchDeclaration, HandwrittenShader
from wgslfuse.graph.graph import Graph
from wgslfuse.handwritten import overrides
from wgslfuse.handwritten.by_name import Binder, DTypeMismatchError, uses_of
from wgslfuse.handwritten.by_position import bind_by_position
from wgslfuse.handwritten.declarations import Module
from wgslfuse.handwritten.features import check_features, missing_directives, required_features
from wgslfuse.handwritten.interface import DEFAULT_ENTRY_POINT, EntryPoint
from wgslfuse.handwritten.source import Source
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.limits import check_dispatch
from wgslfuse.plan.plan import UNIFORM_BUFFER, Binding, Buffer, Case, Dispatch, Extent3, Plan
from wgslfuse.plan.target import SUBGROUP_MATRIX, Target
from wgslfuse.runtime.engines.engine import RefusedShaderError
from wgslfuse.runtime.pipelines import Pipeline, PipelineCache
from wgslfuse.support.errors import (
    CompileError,
    LimitError,
    Location,
    SpecError,
    WgslfuseError,
    printable,
    suggest,
)
from wgslfuse.symbolic.shapes import ceil_div, round_up

_LISTED_WORKGROUP_SIZE = (64, 1, 1)
"""What a shader that lists its bindings has, unless the spec says otherwise."""


@dataclass(frozen=True)
class Origin:
    """The way back from a dispatch to the user's files."""

    lines: Sequence[TracedLine]
    entry_point: Location


@dataclass(frozen=True)
class HandwrittenProgram:
    plan: Plan
    origins: Sequence[Origin]
    is_swept: bool

    def compile(self, pipelines: PipelineCache) -> list[tuple[Pipeline, bool]]:
        """For each dispatch, as `PipelineCache.get` gives it."""
        compiled = []
        for dispatch, origin in zip(self.plan.dispatches, self.origins, strict=True):
            with self.blaming(origin):
                compiled.append(pipelines.get(dispatch, self.plan.buffers))
        return compiled

    @contextmanager
    def blaming(self, origin: Origin) -> Iterator[None]:
        """Points a refusal at the user's file.

        A count past a limit is an error, since the same case runs when it is generated. In a sweep
        it is a skip, since that is meant to try what only some adapters take.
        """
        try:
            yield
        except LimitError as error:
            if self.is_swept:
                raise
            raise CompileError(error.message, origin.entry_point) from None
        except RefusedShaderError as error:
            place = origin.entry_point
            if span := error.diagnostic.span:
                line, start, end = span
                place = origin.lines[min(line, len(origin.lines) - 1)].locate(start, end)
            raise CompileError(printable(error.diagnostic.cause), place) from None


@dataclass(frozen=True)
class _Stage:
    """A dispatch, with its source read."""

    declared: DispatchDeclaration
    entry: EntryPoint
    numbers: Numbers
    overrides: Mapping[str, float]

    def grid(self) -> tuple[Extent3, Extent3]:
        """The workgroups, and the threads of one."""
        declared = self.declared
        stated, assumed = None, None if declared.binds_by_name else _LISTED_WORKGROUP_SIZE
        if declared.workgroup_size:
            stated = self.numbers.extent(declared.workgroup_size, "threads")
        size = self.entry.workgroup_size(stated, assumed)
        x, y, z = grid = self.numbers.extent(declared.grid, declared.grid_counts)
        if declared.grid_counts == "threads":
            x, y, z = map(ceil_div, grid, size)
        return (x, y, z), size


def read_module(file: Path, values: Mapping[str, object]) -> Module:
    if not (lines := trace(file, values)):
        raise CompileError(f"the preprocessor leaves nothing of {file}")
    return Module(Source(lines))


def plan_handwritten(
    shader: HandwrittenShader, graph: Graph, case: Case, target: Target
) -> HandwrittenProgram:
    """Raises LimitError only if the shader is not for this target or this case."""
    try:
        program = _plan(shader, graph, case, target)
    except DTypeMismatchError as error:
        if any(_suits(shader, replace(case, dtype=d), target) for d in shader.declaration.dtypes):
            raise LimitError(error.message) from None
        raise
    except SpecError as error:  # It shows only beside the source, so it is this shader's alone.
        raise CompileError(error.message, error.location, error.hint) from None
    for dispatch, origin in zip(program.plan.dispatches, program.origins, strict=True):
        with program.blaming(origin):
            check_dispatch(dispatch, target)
    return program


def _suits(shader: HandwrittenShader, case: Case, target: Target) -> bool:
    """Whether its tensors have their types in that case, which reports any other fault itself."""
    try:
        _plan(shader, shader.graph_of(case), case, target)
    except WgslfuseError as error:
        return not isinstance(error, DTypeMismatchError)
    return True


def _plan(
    shader: HandwrittenShader, graph: Graph, case: Case, target: Target
) -> HandwrittenProgram:
    declaration = shader.declaration
    modules = {f: read_module(f, {**case.dims, "dtype": case.dtype}) for f in declaration.files}
    needs = {file: required_features(module) for file, module in modules.items()}
    features = tuple(sorted(set().union(*needs.values())))
    check_features(features, target)
    _check_names(shader, modules)

    numbers = replace(shader.numbers, fixed_params=dict(shader.numbers.fixed_params))
    stages = [_stage(shader, d, modules[d.file], numbers) for d in declaration.dispatches]
    grids = [stage.grid() for stage in stages]
    buffers, bindings = _bind(shader, stages, graph, case)
    buffers = _with_settable_params(buffers, numbers)

    dispatches, origins = [], []
    for stage, (workgroups, size), bound in zip(stages, grids, bindings, strict=True):
        module, number = stage.entry.module, declaration.files.index(stage.declared.file)
        directives = missing_directives(module, needs[stage.declared.file], target)
        lines = module.source.lines
        lines = [*(TracedLine(text, lines[0].origin) for text in directives), *lines]
        dispatch = Dispatch(
            file=f"{declaration.name.text}{f'.{number + 1}' if number else ''}.wgsl",
            source="".join(f"{line.text}\n" for line in lines),
            workgroups=workgroups,
            workgroup_size=size,
            bindings=bound,
            bytes_moved=_bytes_moved({buffers[b.buffer] for b in bound}, buffers),
            workgroup_bytes=stage.entry.workgroup_bytes(),
            entry_point=stage.entry.name,
            overrides=overrides.pipeline_constants(module, stage.overrides),
        )
        dispatches.append(dispatch)
        origins.append(Origin(lines, stage.entry.location))
    matrix = target.subgroup_matrix if SUBGROUP_MATRIX in features else None
    plan = Plan(case, target.name, tuple(buffers.values()), tuple(dispatches), features, matrix)
    plan = replace(plan, conditions=graph.conditions if plan.fields else ())
    return HandwrittenProgram(plan, origins, bool(shader.variant))


def _check_names(shader: HandwrittenShader, modules: Mapping[Path, Module]) -> None:
    """Each must be in a file of the dispatches that it is given for."""
    files: dict[tuple[str, Scalar], list[Path]] = defaultdict(list)
    for dispatch in shader.declaration.dispatches:
        for override in (*shader.declaration.overrides, *dispatch.overrides):
            files["override", override.name].append(dispatch.file)
        for variable in filter(None, (binding.variable for binding in dispatch.bindings)):
            files["binding", variable].append(dispatch.file)
    for (kind, name), paths in files.items():
        own = [modules[path] for path in dict.fromkeys(paths)]
        known = [n for m in own for n in (m.resources() if kind == "binding" else m.of_kind(kind))]
        if name.text not in known:
            listed = " or ".join(dict.fromkeys(path.name for path in paths))
            message = f"{listed} has no {kind} '{name.text}'"
            raise name.span.error(message, suggest(name.text, known))


def _stage(
    shader: HandwrittenShader, declared: DispatchDeclaration, module: Module, numbers: Numbers
) -> _Stage:
    numbers = declared.numbers(numbers)
    listed = (*shader.declaration.overrides, *declared.overrides)
    given = overrides.given_values(module, listed, numbers.overrides)
    name, *others = [*module.entry_points()] or [DEFAULT_ENTRY_POINT]
    default = name if declared.binds_by_name and not others else DEFAULT_ENTRY_POINT
    entry = EntryPoint(module, declared.entry_point or default, given)
    entry.check_overrides()
    numbers = replace(numbers, defaults=overrides.defaults(module, entry.constants))
    return _Stage(declared, entry, numbers, given)


def _bind(
    shader: HandwrittenShader, stages: Sequence[_Stage], graph: Graph, case: Case
) -> tuple[dict[str, Buffer], list[tuple[Binding, ...]]]:
    buffers = {buffer.name: _at_this_size(buffer) for buffer in allocate_buffers(graph, ())[0]}
    if stages[0].declared.binds_by_name:
        binder = Binder(buffers, case.dtype)
        bindings = binder.bind([uses_of(s.entry, s.declared.bindings, s.numbers) for s in stages])
        buffers = binder.buffers
    else:
        lists = [[buffers[b.tensor.text] for b in s.declared.bindings if b.tensor] for s in stages]
        bindings = [bind_by_position(s.entry, own) for s, own in zip(stages, lists, strict=True)]
    bound = {binding.buffer for own in bindings for binding in own}
    for buffer in buffers.values():
        if buffer.role == "output" and buffer.name not in bound:
            message = f"no dispatch uses the variable that holds the output '{buffer.tensor}'"
            raise shader.declaration.bindings_span.error(message)
    return {n: b for n, b in buffers.items() if b.role != "uniform" or n in bound}, bindings


def _at_this_size(buffer: Buffer) -> Buffer:
    """The shader's text and its grid hold this case's dims, so its plan promises no larger ones."""
    fields = tuple(replace(f, largest=int(f.value)) if f.is_dim else f for f in buffer.fields)
    return replace(buffer, shape_rule=(), bytes_rule=None, fields=fields)


def _with_settable_params(buffers: Mapping[str, Buffer], numbers: Numbers) -> dict[str, Buffer]:
    """A host may set a param only if no number was worked out from its default."""
    fixed = numbers.fixed_params
    if fixed and UNIFORM_BUFFER in buffers:
        param, use = next(iter(fixed.items()))
        raise use.span.error(f"`uniforms` lets '{param}' change, so nothing can be built from it")
    return {
        name: replace(
            buffer,
            members=tuple(
                replace(m, param=None) if m.param in fixed else m for m in buffer.members
            ),
        )
        for name, buffer in buffers.items()
    }


def _bytes_moved(bound: Iterable[Buffer], buffers: Mapping[str, Buffer]) -> int:
    """Each tensor once. An output in place counts for its input too."""
    tensors = [buffer for buffer in bound if buffer.role not in ("uniform", "constant")]
    tensors += [buffers[b.copy_of] for b in tensors if b.copy_of and b.role == "output"]
    return sum(round_up(buffer.tensor_bytes, WORD_BYTES) for buffer in tensors)
