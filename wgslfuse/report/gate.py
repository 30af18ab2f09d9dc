"""The gate's table."""

from collections import Counter

from wgslfuse.bench.results.model import Verdict
from wgslfuse.gate.verdicts import GateResult
from wgslfuse.report.sheets import Sheet
from wgslfuse.report.style import counted


def gate_sheet(gate: GateResult) -> Sheet:
    listed = [finding for finding in gate.findings if finding.verdict is not Verdict.NOT_SELECTED]
    rows = [
        [
            finding.name,
            str(finding.verdict),
            f"{finding.ratio - 1:+.1%}" if finding.ratio else "",
            str(len(finding.ratios) or ""),
        ]
        for finding in listed
    ]
    notes = [f"{f.name} {f.verdict}: {f.reason}" for f in listed if f.reason]
    counts = Counter(finding.verdict for finding in gate.findings)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    outcome = "fails" if gate.exit_code else "passes"
    compared = "nothing" if gate.is_vacuous else counted(gate.compared, "case")
    notes.append(f"The gate {outcome}. It compared {compared}{tally and ': '}{tally}.")
    title = f"Against {gate.baseline.name}, with a threshold of {gate.threshold * 100:g}%"
    return Sheet(title, ["case", "verdict"], ["time", "processes"], rows, notes)
