"""Builds one case: generate, compile, write."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wgslfuse.builder.folder import case_folder, stale_files, write_plan
from wgslfuse.compiler.program import compile_graph
from wgslfuse.core.limits import check_plan
from wgslfuse.core.outcome import Outcome
from wgslfuse.core.plan import Case, Dispatch
from wgslfuse.core.target import WEB, Target
from wgslfuse.frontend.spec import Spec
from wgslfuse.runtime.pipelines import PipelineCache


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

    def to_json(self) -> dict[str, Any]:
        return {
            **super().to_json(),
            **({"folder": str(self.folder)} if self.folder else {}),
            "kernels": [asdict(kernel) for kernel in self.kernels],
        }


@dataclass(frozen=True)
class Builder:
    target: Target
    out: Path
    pipelines: PipelineCache | None = None
    fused: bool = True
    check_only: bool = False

    def build(self, spec: Spec, case: Case) -> BuiltCase:
        built = BuiltCase(case)
        with built.catching():
            plan = compile_graph(spec.graph(case), case, self.target, fused=self.fused).plan
            if self.target.name != WEB.name:  # A web build is the same on every machine.
                check_plan(plan, self.target)
            built.kernels = [self._compile(dispatch) for dispatch in plan.dispatches]
            built.folder = case_folder(self.out, plan)
            if not self.check_only:
                write_plan(built.folder, plan)
            elif stale := stale_files(built.folder, plan):
                built.status = "error"
                built.reason = f"stale or missing in {built.folder}: {', '.join(stale)}"
        return built

    def _compile(self, dispatch: Dispatch) -> BuiltKernel:
        size = len(dispatch.source.encode())
        if self.pipelines is None:
            return BuiltKernel(dispatch.file, size)
        pipeline, cached = self.pipelines.get(dispatch)
        return BuiltKernel(dispatch.file, size, 0.0 if cached else pipeline.compile_ms, cached)
