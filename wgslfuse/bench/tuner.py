"""Searches each kernel's settings. A candidate is checked, then raced against the best so far."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from wgslfuse.bench.check.checking import Judge, faults_of, judge_for, prepare
from wgslfuse.bench.timing.rig import Loaded, Rig
from wgslfuse.bench.timing.sampling import Timing
from wgslfuse.compiler.ir.signature import Signature
from wgslfuse.compiler.passes.generate import Kernel
from wgslfuse.compiler.program import Program
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.plan.outcome import Outcome
from wgslfuse.plan.plan import Case
from wgslfuse.plan.target import Target
from wgslfuse.plan.tuning import Tuning, Winner
from wgslfuse.support.errors import CompileError, LimitError
from wgslfuse.support.progress import tracked

MIN_GAIN = 0.02
CONFIRMATIONS = 2
"""Races that a candidate must win in a row. Among many, one will be lucky once."""


def beats(challenger: Timing, holder: Timing) -> bool:
    gain = 1 - challenger.median_us / holder.median_us
    return gain > max(MIN_GAIN, challenger.spread + holder.spread)


@dataclass
class TunedPlan:
    before_us: float = 0.0
    after_us: float = 0.0
    tried: int = 0
    untried: int = 0
    """Candidates that the budget left no time for."""
    rejected: list[str] = field(default_factory=list)
    changes: dict[str, Mapping[str, int]] = field(default_factory=dict)
    """For each kernel's file, the settings that differ from the default."""


@dataclass
class TunedCase(Outcome):
    plans: dict[str, TunedPlan] = field(default_factory=dict)
    """Both are tuned, so that tuning does not pass for a gain from fusion."""
    verdicts: dict[str, Winner | None] = field(default_factory=dict)
    """What has changed, by kernel key. `None` means that a stored winner is one no more."""

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), **{name: asdict(plan) for name, plan in self.plans.items()}}


class Tuner:
    """Shares one budget among `cases` cases, which are then given to `tune` one by one."""

    def __init__(
        self,
        rig: Rig,
        target: Target,
        stored: Tuning,
        cases: int,
        budget_seconds: float,
        now: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._rig = rig
        self._target = replace(target, tuning=None)
        self._winners = dict(stored.winners)
        self._tuning = Tuning(stored.path, self._winners)
        self._cases_left = cases
        self._now = now
        self._deadline = now() + budget_seconds
        self._searched: set[str] = set()

    def tune(self, spec: Spec, case: Case) -> TunedCase:
        result = TunedCase(case)
        sharing, self._cases_left = self._cases_left, self._cases_left - 1
        if self._now() >= self._deadline:
            result.status, result.reason = "skipped", "the budget ran out"
            return result
        with result.catching():
            trial = prepare(self._rig.device, self._target, spec, case)
            for done, (name, program) in enumerate(trial.programs.items()):
                judge = judge_for(self._rig.device, trial, program)
                with self._rig.load([program.plan], trial.inputs) as [loaded]:
                    search = _Search(self._rig, loaded, judge, name, program)
                    if fault := search.fault_in(program):
                        result.status, result.reason = "wrong", fault
                        break
                    shares = len(trial.programs) * sharing - done
                    self._search_each_kernel(search, shares, result)
                    result.plans[name] = search.report()
        return result

    def _search_each_kernel(self, search: "_Search", shares: int, result: TunedCase) -> None:
        end = self._share(self._deadline, shares)
        firsts: dict[Signature, int] = {}
        for position, writer in enumerate(search.best.writers):
            firsts.setdefault(writer.signature, position)
        for done, position in enumerate(tracked(list(firsts.values()), "tuning kernel")):
            writer = search.best.writers[position]
            stored = self._winners.get(writer.key)
            if (holder := writer.tuned(self._tuning)) and stored:
                search.reinstate(position, holder, stored.speedup)
            if writer.key in self._searched:
                continue
            own_end, queue = self._share(end, len(firsts) - done), list(writer.candidates)
            # However small its share, a plan gets one try while any of the budget is left.
            while queue and self._now() < (own_end if search.figures.tried else self._deadline):
                search.challenge(position, writer.write(queue.pop(0)))
            search.figures.untried += len(queue)
            if not queue:
                self._searched.add(writer.key)
            verdict = search.verdict(position)
            if verdict and not (stored and stored.code == verdict.code):
                self._winners[writer.key] = result.verdicts[writer.key] = verdict
            elif stored and not verdict:
                del self._winners[writer.key]
                result.verdicts[writer.key] = None

    def _share(self, end: float, shares: int) -> float:
        now = self._now()
        return now + (end - now) / shares


class _Search:
    """Of one plan. Candidates are timed within it, where caches behave as they will in use."""

    def __init__(self, rig: Rig, loaded: Loaded, judge: Judge, name: str, default: Program) -> None:
        self.best = default
        self.figures = TunedPlan()
        self._rig = rig
        self._loaded = loaded
        self._judge = judge
        self._name = name
        self._default = default
        self._seen: set[tuple[int, str]] = set()
        self._speedups: dict[int, float] = {}

    def fault_in(self, program: Program, changed: int | None = None) -> str | None:
        self._loaded.restore_state()
        deviations = self._judge(program.plan, self._loaded.memory, changed)
        return "; ".join(faults_of(self._name, deviations)) or None

    def reinstate(self, position: int, kernel: Kernel, speedup: float) -> None:
        """A stored winner stays until it is beaten, so that a noisy day cannot lose it."""
        if program := self._checked(position, kernel):
            self.best, self._speedups[position] = program, speedup

    def challenge(self, position: int, kernel: Kernel) -> None:
        self._seen.add((position, self.best.kernels[position].code))
        if (position, kernel.code) in self._seen:
            return
        self.figures.tried += 1
        if not (challenger := self._checked(position, kernel)):
            return
        for _ in range(CONFIRMATIONS):
            old, new = self._race(self.best, challenger)
            if not beats(new, old):
                return
        self.best = challenger
        self._speedups[position] = self._speedups.get(position, 1) * old.median_us / new.median_us

    def verdict(self, position: int) -> Winner | None:
        kernel = self.best.kernels[position]
        if not self._changed(position, kernel):
            return None
        where = f"{self._default.case}, {self._file(position)}"
        return Winner(
            where, asdict(kernel.settings), kernel.code, round(self._speedups[position], 3)
        )

    def report(self) -> TunedPlan:
        """The two times come from a race of their own, which picking winners has not biased."""
        timings = self._race(self._default, *([self.best] * (self.best.plan != self._default.plan)))
        self.figures.before_us, self.figures.after_us = timings[0].median_us, timings[-1].median_us
        for position, kernel in enumerate(self.best.kernels):
            if changed := self._changed(position, kernel):
                self.figures.changes[self._file(position)] = changed
        return self.figures

    def _checked(self, position: int, kernel: Kernel) -> Program | None:
        """The best plan with `kernel` in it, if that is right."""
        self._seen.add((position, kernel.code))
        program = self.best.with_kernel(position, kernel)
        try:
            fault = self.fault_in(program, position)
        except (CompileError, LimitError) as error:
            fault = error.message
        if fault:
            changed = self._changed(position, kernel)
            self.figures.rejected.append(f"{self._file(position)} with {changed}: {fault}")
        return None if fault else program

    def _file(self, position: int) -> str:
        return self._default.plan.dispatches[position].file

    def _race(self, *programs: Program) -> list[Timing]:
        return self._rig.race([self._loaded.bind(program.plan) for program in programs])

    def _changed(self, position: int, kernel: Kernel) -> dict[str, int]:
        default = asdict(self._default.kernels[position].settings)
        return {name: v for name, v in asdict(kernel.settings).items() if v != default[name]}
