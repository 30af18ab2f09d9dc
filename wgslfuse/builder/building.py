"""Builds one case: generate, compile, write."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from wgslfuse.builder.folder import (
    case_folder,
    check_portable,
    files_at_stake,
    leftover_shaders,
    owning,
    remove_plan,
    shader_folder,
    stale_files,
    write_plan,
)
from wgslfuse.builder.weights_file import holds_weights, weights_name, write_weights
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.frontend.checkpoints import checkpoint_files
from wgslfuse.frontend.weights import checkpoint_for, weights_from
from wgslfuse.frontend.yaml.shaders import HandwrittenShader
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.graph.graph import Graph
from wgslfuse.graph.weights import layout_key
from wgslfuse.handwritten.planning import plan_handwritten
from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.outcome import Outcome
from wgslfuse.plan.plan import Case, Dispatch, Plan, WeightsFile
from wgslfuse.plan.target import DEFAULT_LIMITS, WEB, Limit, Target
from wgslfuse.runtime.pipelines import Pipeline, PipelineCache
from wgslfuse.support.errors import InputError, annotated
from wgslfuse.support.files import real_path
from wgslfuse.support.progress import tracked

_MOVE = "move that file out of --out"


@dataclass(frozen=True)
class BuiltKernel:
    file: str
    source_bytes: int
    compile_ms: float | None = None
    cached: bool = False


@dataclass
class BuiltCase(Outcome):
    folder: Path | None = None
    kernels: list[BuiltKernel] = field(default_factory=list)
    weights: Path | None = None
    """The file that holds them, if a checkpoint gave them."""
    shaders: "dict[str, BuiltCase]" = field(default_factory=dict, kw_only=True)

    def to_json(self) -> dict[str, Any]:
        return {
            **super().to_json(),
            **({"folder": str(self.folder)} if self.folder else {}),
            **({"weights": str(self.weights)} if self.weights else {}),
            "kernels": [asdict(kernel) for kernel in self.kernels],
        }


@dataclass(frozen=True)
class Builder:
    target: Target
    out: Path
    pipelines: PipelineCache | None = None
    fused: bool = True
    check_only: bool = False
    spared: frozenset[Path] = frozenset()
    """Real paths. It is an error to come to one of them."""
    _weights_done: dict[Path, bool] = field(default_factory=dict, init=False)
    """The sizes of a spec share one file. For each, whether it is up to date."""

    def check_spares(self, files: Iterable[Path], cases: Iterable[tuple[Spec, Case]]) -> None:
        """Refuses, with nothing written, if building `cases` would change one of `files`."""
        spared = frozenset(map(real_path, files))
        homes = {folder for file in spared for folder in file.parents}
        rehearsal = replace(self, pipelines=None, check_only=True, spared=spared)
        for spec, case in cases:
            if real_path(case_folder(self.out, self.target.name, case)) in homes:
                rehearsal.build(spec, case)

    def build(self, spec: Spec, case: Case) -> BuiltCase:
        built = BuiltCase(case)
        with built.catching():
            graph = spec.graph(case)
            plan = compile_graph(graph, case, self.target, fused=self.fused).plan
            if self.target.name != WEB.name:  # A web build is the same on every machine.
                check_plan(plan, self.target)
            dispatches = list(plan.shaders.values())
            pending = tracked(dispatches, "compiling kernel")
            compiled = list(map(self.pipelines.get, pending)) if self.pipelines else None
            built.kernels = _kernels(dispatches, compiled)
            folder = case_folder(self.out, self.target.name, case)
            shaders = spec.shaders_at(graph, case.dims)
            for path in (folder, *(shader_folder(folder, shader.name) for shader in shaders)):
                check_portable(path.relative_to(self.out))
            if spec.is_model and not spec.is_test_size(case.size):
                plan = self._with_weights(built, spec, graph, plan, folder.parent)
            with nullcontext() if self.check_only else owning(folder):
                self._write(built, folder, plan)
                for shader in shaders:
                    built.shaders[shader.name] = self._build_shader(shader, graph, case, folder)
                self._remove_leftovers(built, folder)
        return built

    def _with_weights(
        self, built: BuiltCase, spec: Spec, graph: Graph, plan: Plan, folder: Path
    ) -> Plan:
        """With no checkpoint it names their file all the same, so an earlier one stays of use."""
        _warn_of_large_tensors(plan)
        path, layout = folder / weights_name(plan.case.dtype), layout_key(graph)
        if spec.checkpoint:
            if path not in self._weights_done:
                self._weights_done[path] = self._write_weights(path, layout, spec, graph, plan)
            built.weights = path
            if not self._weights_done[path]:
                built.status, built.reason = "error", f"stale or missing: {path}"
        return replace(plan, weights=WeightsFile(f"../{path.name}", layout))

    def _write_weights(self, path: Path, layout: str, spec: Spec, graph: Graph, plan: Plan) -> bool:
        """Whether their file is then up to date."""
        assert spec.checkpoint
        if real_path(path) in map(real_path, checkpoint_files(spec.checkpoint)):
            raise InputError(f"the build would replace {path}, which it also reads", hint=_MOVE)
        buffers, arrays = plan.with_role("weight"), weights_from(checkpoint_for(spec), graph)
        spec.real_graphs(plan.case.dtype)  # One file must serve them all.
        if self.check_only:
            return holds_weights(path, layout, buffers, arrays)
        write_weights(path, layout, buffers, arrays)
        return True

    def _build_shader(
        self, shader: HandwrittenShader, graph: Graph, case: Case, folder: Path
    ) -> BuiltCase:
        built = BuiltCase(case, shader=shader.name)
        with built.catching():
            program = plan_handwritten(shader, graph, case, self.target)
            compiled = program.compile(self.pipelines) if self.pipelines else None
            built.kernels = _kernels(program.plan.dispatches, compiled)
            self._write(built, shader_folder(folder, shader.name), program.plan)
        return built

    def _write(self, built: BuiltCase, folder: Path, plan: Plan) -> None:
        built.folder = folder
        self._spare(folder, plan)
        if not self.check_only:
            write_plan(folder, plan)
        elif stale := stale_files(folder, plan):
            built.status = "error"
            built.reason = f"stale or missing in {folder}: {', '.join(stale)}"

    def _remove_leftovers(self, built: BuiltCase, folder: Path) -> None:
        """A shader that failed keeps its last good build, as a case does."""
        kept = [name for name, shader in built.shaders.items() if shader.status != "skipped"]
        for leftover in leftover_shaders(folder, kept):
            self._spare(leftover, None)
            if not self.check_only:
                remove_plan(leftover)
            elif built.status == "ok":
                built.status, built.reason = "error", f"left from an earlier build: {leftover}"

    def _spare(self, folder: Path, plan: Plan | None) -> None:
        for file in files_at_stake(real_path(folder), plan) if self.spared else ():
            if file in self.spared:
                raise InputError(
                    f"the build would replace or remove {folder / file.name}, which it also reads",
                    hint=_MOVE,
                )


def _warn_of_large_tensors(plan: Plan) -> None:
    usual = DEFAULT_LIMITS[Limit.BINDING_SIZE]
    for buffer in (buffer for buffer in plan.at_largest().buffers if buffer.bytes > usual):
        message = (
            f"{plan.case.spec} in {plan.case.dtype}: '{buffer.name}' takes {buffer.bytes:,} bytes, "
            f"and WebGPU's default binding holds {usual:,}"
        )
        hint = "the manifest asks for more under `required_limits`, which not every device has"
        warnings.warn(annotated(message, hint=hint), stacklevel=2)


def _kernels(
    dispatches: Sequence[Dispatch], compiled: Sequence[tuple[Pipeline, bool]] | None
) -> list[BuiltKernel]:
    kernels = [BuiltKernel(d.file, len(d.source.encode())) for d in dispatches]
    if compiled is None:
        return kernels
    return [
        replace(kernel, compile_ms=0.0 if cached else pipeline.compile_ms, cached=cached)
        for kernel, (pipeline, cached) in zip(kernels, compiled, strict=True)
    ]
