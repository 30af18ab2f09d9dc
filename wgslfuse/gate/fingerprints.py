"""Tells which cases have changed since a saved run, without running any."""

import hashlib
from collections.abc import Iterable, Mapping

import msgspec

from wgslfuse.bench.results.reading import SavedRun
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.handwritten.planning import plan_handwritten
from wgslfuse.plan.manifest import saved_plan
from wgslfuse.plan.outcome import Outcome
from wgslfuse.plan.plan import Case
from wgslfuse.plan.target import Target


def fingerprints_of(cases: Iterable[tuple[Spec, Case]], target: Target) -> dict[str, str]:
    """By case. One that cannot be planned has none, so it is always run, and reported."""
    found = {str(case): _fingerprint(spec, case, target) for spec, case in cases}
    return {name: digest for name, digest in found.items() if digest}


def unchanged_since(run: SavedRun, fingerprints: Mapping[str, str]) -> set[str]:
    """A case that failed in that run does not count."""
    failed = {
        str(saved.case)
        for saved in run.cases.values()
        if saved.status in ("wrong", "error") or (saved.gate and saved.gate.fails)
    }
    return {name for name, _ in fingerprints.items() & run.document.fingerprints.items()} - failed


def _fingerprint(spec: Spec, case: Case, target: Target) -> str | None:
    """Of all that the gate looks at: the plans but for their comments, and how they are checked."""
    parts: list[object] = [spec.tolerance]
    outcomes = [Outcome(case)]
    with outcomes[0].catching():
        graph = spec.graph(case)
        parts.append([item.range for item in graph.inputs])
        parts.append(saved_plan(compile_graph(graph, case, target).plan, {}))
        for shader in spec.shaders_at(graph, case.dims):
            outcomes.append(Outcome(case, shader=shader.name))
            with outcomes[-1].catching():
                parts.append(saved_plan(plan_handwritten(shader, graph, case, target).plan, {}))
    if any(outcome.has_failed for outcome in outcomes):
        return None
    parts += [(outcome.shader, outcome.status) for outcome in outcomes]
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
