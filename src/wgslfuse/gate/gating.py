"""The gate: today's cases against a saved run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from wgslfuse.bench.results import CaseResult
from wgslfuse.bench.saved import SavedRun
from wgslfuse.core.plan import Case
from wgslfuse.frontend.spec import Spec
from wgslfuse.gate.matching import judge_untimed
from wgslfuse.gate.protocol import Pair
from wgslfuse.gate.racing import Observer, race_pairs
from wgslfuse.gate.verdicts import Finding, GateResult, Verdict
from wgslfuse.runtime.adapters import Adapter


@dataclass(frozen=True)
class Gate:
    baseline: SavedRun
    threshold: float
    strict: bool
    budget_seconds: float
    is_removed: Callable[[Case], bool]
    """Of a baseline's case that was not run: whether it is gone, and not just left out."""
    is_a_shard: bool

    def judge(
        self, checked: Sequence[tuple[Spec, CaseResult]], adapter: Adapter, observe: Observer
    ) -> GateResult:
        findings: dict[str, Finding | None] = {}
        raced, pairs = [], []
        for spec, result in ((spec, part) for spec, case in checked for part in case.gated):
            saved = self.baseline.cases.get(result.name)
            untimed = judge_untimed(result, saved, adapter)
            findings[result.name] = untimed and Finding(result.case, *untimed, shader=result.shader)
            if not untimed:
                assert saved and saved.plan and result.plan
                ranges = {item.name.text: item.range for item in spec.inputs}
                raced.append(result)
                pairs.append(Pair(saved.plan, result.plan, ranges))
        timed = race_pairs(pairs, observe, self.threshold, self.budget_seconds)
        for result, finding in zip(raced, timed, strict=True):
            findings[result.name] = replace(finding, shader=result.shader)
        ran = {str(result.case) for _, result in checked}
        for name, saved in self.baseline.cases.items():
            is_gone = str(saved.case) in ran or self.is_removed(saved.case)
            verdict = Verdict.REMOVED if is_gone else Verdict.NOT_SELECTED
            findings.setdefault(name, Finding(saved.case, verdict, shader=saved.shader))
        found = list(filter(None, findings.values()))
        return GateResult(self.baseline.path, self.threshold, self.strict, found, self.is_a_shard)
