"""The gate: today's cases against a saved run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from wgslfuse.bench.results.model import Verdict
from wgslfuse.bench.results.outcomes import Results
from wgslfuse.bench.results.reading import SavedRun
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.gate.matching import judge_untimed
from wgslfuse.gate.protocol import Pair
from wgslfuse.gate.racing import in_a_worker, race_pairs
from wgslfuse.gate.verdicts import Finding, GateResult
from wgslfuse.plan.outcome import name_of
from wgslfuse.plan.plan import Case
from wgslfuse.support.errors import InputError


@dataclass(frozen=True)
class Gate:
    baseline: SavedRun
    threshold: float
    strict: bool
    budget_seconds: float
    is_removed: Callable[[Case], bool]
    """Of a baseline's case that was not run: whether it is gone, and not just left out."""
    is_a_shard: bool

    def check_baseline_ran(self, cases: Iterable[Case]) -> None:
        """One that it left out would pass as new."""
        run = self.baseline
        left_out = run.document.fingerprints.keys() - run.cases.keys()
        if not run.partial and (missing := [case for case in cases if str(case) in left_out]):
            raise InputError(
                f"{run.path} left {missing[0]} out, so it holds no plan to race",
                hint="save a baseline without --changed-from or --dry-run",
            )

    def judge(
        self,
        results: Results,
        specs: Sequence[Spec],
        cache_dir: Path | None,
        unchanged: Iterable[tuple[Spec, Case]] = (),
    ) -> GateResult:
        """`unchanged` were not run, since their fingerprints are the baseline's."""
        by_name = {spec.name: spec for spec in specs}
        findings: dict[str, Finding | None] = {}
        raced, pairs = [], []
        for result in (part for case in results.cases for part in case.gated):
            saved = self.baseline.cases.get(result.name)
            untimed = judge_untimed(result, saved, results.adapter)
            findings[result.name] = untimed and Finding(result.case, *untimed, shader=result.shader)
            if not untimed:
                assert saved and saved.plan and result.plan
                inputs = by_name[result.case.spec].graph(result.plan.case).inputs
                ranges = {item.name: item.range for item in inputs if not item.quantized}
                raced.append(result)
                pairs.append(Pair(saved.plan, result.plan, ranges))
        observe = partial(in_a_worker, results.adapter, cache_dir)
        timed = race_pairs(pairs, observe, self.threshold, self.budget_seconds)
        for result, finding in zip(raced, timed, strict=True):
            findings[result.name] = replace(finding, shader=result.shader)
        for spec, case in unchanged:
            for shader in ("", *spec.shader_names(case)):
                findings[name_of(case, shader)] = Finding(case, Verdict.UNCHANGED, shader=shader)
        ran = {str(result.case) for result in results.cases}
        for name, saved in self.baseline.cases.items():
            is_gone = str(saved.case) in ran or self.is_removed(saved.case)
            verdict = Verdict.REMOVED if is_gone else Verdict.NOT_SELECTED
            findings.setdefault(name, Finding(saved.case, verdict, shader=saved.shader))
        found = list(filter(None, findings.values()))
        return GateResult(self.baseline.path, self.threshold, self.strict, found, self.is_a_shard)
