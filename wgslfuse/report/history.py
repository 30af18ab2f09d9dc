"""Saved runs in order: shards merged, and each adapter's runs apart from the others'."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from wgslfuse.bench.results.origin import SHORT_COMMIT
from wgslfuse.bench.results.reading import SavedCase, SavedRun
from wgslfuse.report.sheets import Sheet
from wgslfuse.report.style import show_speedup, show_time

SIDE_BY_SIDE = 4
"""The latest runs that get a column each."""
TREND_RUNS = 12

_BARS = "▁▂▃▄▅▆▇█"
_UNDATED = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Series:
    """The runs of one adapter, target and features, oldest first. A new driver stays in it."""

    name: str
    runs: list[SavedRun]

    @property
    def case_names(self) -> list[str]:
        return sorted({name for run in self.runs for name in run.cases})

    def times(self, case: str) -> list[float | None]:
        found = (run.cases.get(case) for run in self.runs)
        return [saved.time.median_us if saved and saved.time else None for saved in found]


def into_series(files: Iterable[SavedRun]) -> list[Series]:
    by_name: dict[str, list[SavedRun]] = {}
    for run in sorted(files, key=lambda run: run.date or _UNDATED):
        by_name.setdefault(f"{run.adapter}, target {run.target}", []).append(run)
    return [Series(name, _merge_shards(runs)) for name, runs in sorted(by_name.items())]


def _merge_shards(files: list[SavedRun]) -> list[SavedRun]:
    """A shard joins the first run of its commit that lacks it."""
    runs: list[list[SavedRun]] = []
    for file in files:
        for shards in runs:
            first, held = shards[0], [other.shard for other in shards]
            if (first.commit, first.shard.count) == (file.commit, file.shard.count) and (
                file.shard not in held
            ):
                shards.append(file)
                break
        else:
            runs.append([file])
    return [
        replace(
            shards[0],
            cases=_in_name_order({name: case for s in shards for name, case in s.cases.items()}),
            partial=len(shards) < shards[0].shard.count or any(s.partial for s in shards),
        )
        for shards in runs
    ]


def _in_name_order(cases: dict[str, SavedCase]) -> dict[str, SavedCase]:
    return {name: cases[name] for name in sorted(cases)}


def run_label(run: SavedRun) -> str:
    return run.commit[:SHORT_COMMIT] + "+" * bool(run.document.dirty) or run.path.stem


def describe_run(run: SavedRun) -> str:
    version, driver = run.document.version, run.document.adapter.driver
    facts = [
        f"{run.date:%Y-%m-%d %H:%M} UTC" if run.date else "",
        version and f"wgslfuse {version}",
        driver and f"driver {driver}",
        "partial" * run.partial,
    ]
    return f"{run_label(run)}: {', '.join(filter(None, facts))}"


def sheets(series: Series) -> list[Sheet]:
    """The latest run in full, then the runs side by side."""
    latest = run_sheets(series.name, series.runs[-1])
    return [*latest, history_sheet(series)] if len(series.runs) > 1 else latest


def run_sheets(title: str, run: SavedRun) -> list[Sheet]:
    """The cases, then any hand-written shaders."""
    cases = [saved for saved in run.cases.values() if not saved.shader]
    shaders = [saved for saved in run.cases.values() if saved.shader]
    first = _case_sheet(title, run, cases)
    return [first, _shader_sheet(f"{title}: hand-written shaders", shaders)] if shaders else [first]


def _case_sheet(title: str, run: SavedRun, cases: list[SavedCase]) -> Sheet:
    rows = [
        [
            saved.name,
            saved.gate.verdict if saved.gate else saved.status,
            show_time(saved.fused.median_us) if saved.fused else "",
            show_time(saved.unfused.median_us) if saved.unfused else "",
            f"{saved.speedup:.2f}x" if saved.speedup else "",
            f"{saved.of_copy:.0%}" if saved.of_copy else "",
        ]
        for saved in cases
    ]
    notes = [describe_run(run), *_reasons(cases)]
    return Sheet(title, ["case", "status"], ["fused", "unfused", "speedup", "of copy"], rows, notes)


def _shader_sheet(title: str, shaders: list[SavedCase]) -> Sheet:
    rows = [
        [
            saved.name,
            saved.gate.verdict if saved.gate else saved.status,
            show_time(saved.time.median_us) if saved.time else "",
            *(
                show_speedup(rival.median_us / saved.time.median_us) if rival and saved.time else ""
                for rival in (saved.fused, saved.unfused)
            ),
            f"{saved.of_copy:.0%}" if saved.of_copy else "",
        ]
        for saved in shaders
    ]
    figures = ["time", "over fused", "over unfused", "of copy"]
    return Sheet(title, ["shader", "status"], figures, rows, _reasons(shaders))


def _reasons(cases: list[SavedCase]) -> list[str]:
    return [f"{saved.name}: {saved.why}" for saved in cases if saved.why]


def history_sheet(series: Series) -> Sheet:
    shown, rows = series.runs[-SIDE_BY_SIDE:], []
    for name in series.case_names:
        times = series.times(name)
        before, now = times[-2:]
        cells = [show_time(time) if time else "-" for time in times[-SIDE_BY_SIDE:]]
        change = f"{now / before - 1:+.0%}" if before and now else ""
        rows.append([name, *cells, change, _trend(times[-TREND_RUNS:])])
    headers = [*(run_label(run)[:10] for run in shown), "change", "trend"]
    title = f"{series.name}: fused times over {len(series.runs)} runs"
    return Sheet(title, ["case"], headers, rows, list(map(describe_run, shown)))


def _trend(times: list[float | None]) -> str:
    """From zero up, so that noise looks as small as it is."""
    longest = max(filter(None, times), default=1)
    return "".join(_BARS[round(t / longest * (len(_BARS) - 1))] if t else "·" for t in times)
