"""The tables of `report`."""

from dataclasses import replace

from wgslfuse.bench.results.model import Verdict
from wgslfuse.bench.results.reading import SavedCase, SavedRun
from wgslfuse.report.gate import VERDICT_COLUMNS, show_change, tally, verdict_row
from wgslfuse.report.history import Series, describe_run, run_label
from wgslfuse.report.sheets import Sheet
from wgslfuse.report.style import show_speedup, show_time, three_figures
from wgslfuse.report.sweeps import best_choices, marked

SIDE_BY_SIDE = 4
"""The latest runs that get a column each."""
TREND_RUNS = 12
UNPAIRED = (
    "Times of separate runs differ with the machine and its load. "
    "Only a race, by `bench --against`, measures a change."
)

_BARS = "▁▂▃▄▅▆▇█"


def sheets(series: Series) -> list[Sheet]:
    """The latest run's verdicts, then that run in full, then the runs side by side."""
    latest = series.runs[-1]
    found = [*verdict_sheets(series.name, latest), *run_sheets(series.name, latest)]
    return [*found, history_sheet(series)] if len(series.runs) > 1 else found


def verdict_sheets(title: str, run: SavedRun) -> list[Sheet]:
    """One, if the run was gated. Cases that are unchanged are only counted."""
    if not (findings := dict(sorted(run.findings.items()))):
        return []
    listed = {name: f for name, f in findings.items() if f.verdict is not Verdict.UNCHANGED}
    rows = [verdict_row(n, f.verdict, f.ratio or None, f.ratios or ()) for n, f in listed.items()]
    notes = [f"{name}: {finding.reason}" for name, finding in listed.items() if finding.reason]
    notes.append(f"{tally(finding.verdict for finding in findings.values())}.")
    return [Sheet(f"{title}: {run_label(run)} against its baseline", *VERDICT_COLUMNS, rows, notes)]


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
        ]
        for saved in cases
    ]
    notes = [describe_run(run), *_reasons(cases)]
    figures = ["fused", "unfused", "speedup"]
    return _with_rates(Sheet(title, ["case", "status"], figures, rows, notes), cases)


def _shader_sheet(title: str, shaders: list[SavedCase]) -> Sheet:
    best = best_choices({(str(s.case), s.shader): s.time.median_us for s in shaders if s.time})
    rows = [
        [
            marked(saved.name, best),
            saved.gate.verdict if saved.gate else saved.status,
            show_time(saved.time.median_us) if saved.time else "",
            *(
                show_speedup(rival.median_us / saved.time.median_us) if rival and saved.time else ""
                for rival in (saved.fused, saved.unfused)
            ),
        ]
        for saved in shaders
    ]
    figures = ["time", "over fused", "over unfused"]
    sheet = Sheet(title, ["shader", "status"], figures, rows, _reasons(shaders))
    return _with_rates(sheet, shaders)


def _with_rates(sheet: Sheet, cases: list[SavedCase]) -> Sheet:
    columns = {"of copy": [f"{saved.of_copy:.0%}" if saved.of_copy else "" for saved in cases]}
    if any(saved.vs_floor and not saved.shader for saved in cases):
        columns["floor"] = [show_speedup(s.vs_floor) if s.vs_floor else "" for s in cases]
    if any(saved.gflops for saved in cases):
        columns["GFLOP/s"] = [three_figures(s.gflops) if s.gflops else "" for s in cases]
    rows = [[*row, *rates] for row, *rates in zip(sheet.rows, *columns.values(), strict=True)]
    return replace(sheet, right=[*sheet.right, *columns], rows=rows)


def _reasons(cases: list[SavedCase]) -> list[str]:
    """A verdict's reason stands with the verdicts."""
    return [f"{saved.name}: {saved.reason}" for saved in cases if saved.reason and not saved.gate]


def history_sheet(series: Series) -> Sheet:
    shown, rows = series.runs[-SIDE_BY_SIDE:], []
    for name in series.case_names:
        times, finding = series.times(name), shown[-1].findings.get(name)
        cells = [show_time(time) if time else "-" for time in times[-SIDE_BY_SIDE:]]
        change = (show_change(finding.ratio or None) or finding.verdict) if finding else "not raced"
        rows.append([name, change, *cells, _trend(times[-TREND_RUNS:])])
    headers = [*(run_label(run)[:10] for run in shown), "trend"]
    title = f"{series.name}: fused times over {len(series.runs)} runs"
    return Sheet(title, ["case", "change"], headers, rows, [*map(describe_run, shown), UNPAIRED])


def _trend(times: list[float | None]) -> str:
    """From zero up, so that noise looks as small as it is."""
    longest = max(filter(None, times), default=1)
    return "".join(_BARS[round(t / longest * (len(_BARS) - 1))] if t else "·" for t in times)
