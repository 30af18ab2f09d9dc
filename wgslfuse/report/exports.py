"""Saved runs for other programs."""

import csv
import io
import json
from collections.abc import Sequence
from xml.etree import ElementTree

from wgslfuse.bench.results.reading import SavedCase, SavedRun
from wgslfuse.report.history import Series
from wgslfuse.report.history_sheets import sheets
from wgslfuse.report.sheets import as_markdown

_RUN_COLUMNS = ["adapter", "driver", "target", "date", "commit", "partial"]
_CASE_COLUMNS = ["spec", "size", "dtype", "description", "status", "verdict"]
_FIGURES = ["fused_us", "spread", "unfused_us", "speedup", "dispatches", "bytes", "of_copy"]
_SHADER_COLUMNS = ["shader", "shader_us"]


def markdown(history: Sequence[Series]) -> str:
    return "".join(as_markdown(sheet) for series in history for sheet in sheets(series))


def as_csv(history: Sequence[Series]) -> str:
    """A row for each case of each run, and one for each hand-written shader."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*_RUN_COLUMNS, *_CASE_COLUMNS, *_FIGURES, *_SHADER_COLUMNS, "vs_floor"])
    for run in (run for series in history for run in series.runs):
        writer.writerows(_csv_row(run, saved) for saved in run.cases.values())
    return text.getvalue()


def _csv_row(run: SavedRun, saved: SavedCase) -> list[object]:
    case, time = saved.case, saved.time
    date = run.date.isoformat() if run.date else ""
    texts = [run.adapter, run.document.adapter.driver, run.target, date]
    texts += [run.commit, str(run.partial).lower(), case.spec, case.size, case.dtype]
    texts += [saved.description, saved.status, saved.gate.verdict if saved.gate else ""]
    return [
        *map(_as_text, texts),
        saved.fused and saved.fused.median_us,
        time and time.spread,
        saved.unfused and saved.unfused.median_us,
        saved.speedup,
        time and time.dispatches,
        time and time.bytes,
        saved.of_copy,
        _as_text(saved.shader),
        saved.handwritten and saved.handwritten.median_us,
        saved.vs_floor,
    ]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + cell


def junit(history: Sequence[Series]) -> str:
    """A suite for each adapter's latest run."""
    root = ElementTree.Element("testsuites", name="wgslfuse")
    for series in history:
        suite = ElementTree.SubElement(root, "testsuite", name=series.name)
        for name, saved in series.runs[-1].cases.items():
            seconds = f"{saved.time.median_us / 1e6 if saved.time else 0:.9f}"
            test = ElementTree.SubElement(
                suite, "testcase", classname=saved.case.spec, name=name, time=seconds
            )
            if kind := _junit_kind(saved):
                ElementTree.SubElement(test, kind, message=saved.why)
        suite.set("tests", str(len(suite)))
        for kind, total in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
            suite.set(total, str(len(suite.findall(f"testcase/{kind}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _junit_kind(saved: SavedCase) -> str | None:
    if saved.status == "ok" and saved.gate and saved.gate.fails:
        return "error" if saved.gate.verdict == "error" else "failure"
    return {"wrong": "failure", "error": "error", "skipped": "skipped"}.get(saved.status)


def github_benchmark(history: Sequence[Series]) -> str:
    """Each adapter's latest run, for github-action-benchmark's `customSmallerIsBetter`."""
    entries = [
        {
            "name": f"{name} ({series.name})",
            "unit": "us",
            "value": saved.time.median_us,
            "range": f"± {saved.time.median_us * (saved.time.spread or 0):.3g}",
        }
        for series in history
        for name, saved in series.runs[-1].cases.items()
        if saved.time
    ]
    return json.dumps(entries, indent=2) + "\n"


EXPORTS = {
    "markdown": markdown,
    "csv": as_csv,
    "junit": junit,
    "github-benchmark": github_benchmark,
}
