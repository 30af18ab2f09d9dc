"""A run of `bench` over many cases, saved after each so that a fault loses none that is done."""

from collections.abc import Iterable
from contextlib import closing

from wgslfuse.bench.benchmark import bench_case
from wgslfuse.bench.check.checking import check_case
from wgslfuse.bench.results.file import ResultsFile
from wgslfuse.bench.results.origin import Origin
from wgslfuse.bench.results.outcomes import CaseResult, Results
from wgslfuse.bench.results.writing import as_document
from wgslfuse.bench.shard import Shard
from wgslfuse.bench.timing.rig import Rig
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.plan.plan import Case
from wgslfuse.plan.target import Target
from wgslfuse.runtime.device import Device


class Suite:
    def __init__(self, device: Device, target: Target, shard: Shard, save: str | None) -> None:
        origin = Origin.now(shard)
        self.results = Results(device.adapter, target, device.pipelines.stats(), [], origin=origin)
        self.file = ResultsFile(save, str(device.adapter), origin) if save else None
        self._device = device

    def check(self, cases: Iterable[tuple[Spec, Case]]) -> None:
        for spec, case in cases:
            self._add(check_case(self._device, self.results.target, spec, case))

    def time(
        self, cases: Iterable[tuple[Spec, Case]], budget_seconds: float, each_kernel: bool
    ) -> None:
        with closing(Rig(self._device, budget_seconds)) as rig:
            self.results.timer, self.results.copy_gbps = rig.timer.clock, rig.copy_gbps
            for spec, case in cases:
                self._add(bench_case(rig, self.results.target, spec, case, each_kernel=each_kernel))

    def _add(self, result: CaseResult) -> None:
        self.results.cases.append(result)
        self.results.cache = self._device.pipelines.stats()
        if self.file:
            self.file.save_progress(as_document(self.results))
