"""Races wgslfuse against PyTorch and ONNX Runtime's WebGPU provider, on one GPU.

The peers are optional: pip install torch onnx onnxruntime onnxruntime-ep-webgpu
"""

import importlib
import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import click
from peer import ON_THE_CPU, Entrant, NotComparableError
from rich.console import Console

import wgslfuse
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.bench.check.error import max_error
from wgslfuse.bench.timing.rig import Rig
from wgslfuse.bench.timing.sampling import Contender, race
from wgslfuse.cli.options import Selection, adapter_option, as_json_text, selection_options
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.outcome import Outcome
from wgslfuse.plan.plan import Case
from wgslfuse.report.style import make_console, make_table, print_reasons, show_time, with_progress
from wgslfuse.runtime.device import open_device
from wgslfuse.runtime.executor import run_in
from wgslfuse.support.arrays import Array
from wgslfuse.support.files import write_text

EAGER, COMPILED, ORT = PEERS = ("torch eager", "torch.compile", "ORT WebGPU")
AGREEMENT = 10
"""Times wgslfuse's own tolerance. Peers round after every op, and some sum in f16."""

_RACE_SECONDS = 0.25
_MAX_RUNS = 200


@dataclass
class PeerResult:
    status: Literal["ok", "differs", "missing", "not comparable", "error"]
    reason: str | None = None
    max_error: float | None = None
    median_us: float | None = None
    spread: float | None = None
    ratio: float | None = None
    """Its time over wgslfuse's. Only a peer that agrees has one."""


@dataclass
class Comparison(Outcome):
    median_us: float | None = None
    spread: float | None = None
    peers: dict[str, PeerResult] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        peers = {name: asdict(peer) for name, peer in self.peers.items()}
        times = {"median_us": self.median_us, "spread": self.spread}
        return {**super().to_json(), "wgslfuse": times, "peers": peers}


def optional(name: str) -> ModuleType | ImportError:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        return error


class Field:
    """wgslfuse, with default settings, and the peers that are installed."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._torch, self._onnx = optional("peer_torch"), optional("peer_onnx")

    def versions(self) -> dict[str, str]:
        found = {"wgslfuse": wgslfuse.__version__, "wgpu": version("wgpu")}
        for module in (self._torch, self._onnx):
            found |= getattr(module, "VERSIONS", {})
        return found

    def compare(self, spec: wgslfuse.Spec, case: Case) -> Comparison:
        result, graph, fixed = Comparison(case), spec.graph(case), _fixed_graph(spec, case)
        with result.catching(), ExitStack() as held, ThreadPoolExecutor() as pool:
            inputs = generate_inputs(graph)
            # Side by side, since uploading and compiling take far longer than the race.
            own = pool.submit(self._enter, graph, case, inputs, held)
            onnx = pool.submit(_entered, self._onnx, fixed, inputs, case.dtype)
            entrants = {
                EAGER: _entered(self._torch, fixed, inputs, False),
                COMPILED: _entered(self._torch, fixed, inputs, True),
                ORT: onnx.result(),
            }
            bound = AGREEMENT * (spec.tolerance or case.dtype.storage.tolerance)
            verdicts = pool.map(lambda peer: _verdict(peer, own.result(), bound), entrants.values())
            result.peers = dict(zip(entrants, verdicts, strict=True))
            self._race(own.result(), entrants, result)
            checked = [
                p for p in result.peers.values() if p.status == "differs" or p.max_error is not None
            ]
            if checked and all(peer.status == "differs" for peer in checked):
                result.status, result.reason = "wrong", "no peer agrees with wgslfuse"
        return result

    def _enter(
        self, graph: Graph, case: Case, inputs: Mapping[str, Array], held: ExitStack
    ) -> Entrant:
        rig, target = self._rig, self._rig.device.adapter.target
        plan = compile_graph(graph, case, target).plan
        check_plan(plan, target)
        [loaded] = held.enter_context(rig.load([plan], inputs))
        outputs, bound = run_in(rig.device, plan, loaded.memory, poison=True), loaded.bind(plan)
        return Entrant(outputs, [lambda runs: rig.timer.seconds(bound, runs)])

    def _race(
        self, own: Entrant, entrants: Mapping[str, Entrant | PeerResult], result: Comparison
    ) -> None:
        running = {
            name: peer
            for name, peer in entrants.items()
            if isinstance(peer, Entrant) and peer.clocks
        }
        clocks = [clock for entrant in (own, *running.values()) for clock in entrant.clocks]
        self._rig.wake()
        timings = iter(race([Contender(clock, _MAX_RUNS) for clock in clocks], _RACE_SECONDS))
        ours = next(timings)
        result.median_us, result.spread = ours.median_us, ours.spread
        for name, entrant in running.items():
            best = min((next(timings) for _ in entrant.clocks), key=lambda t: t.median_us)
            peer = result.peers[name]
            peer.median_us, peer.spread = best.median_us, best.spread
            peer.ratio = best.median_us / ours.median_us if peer.status == "ok" else None


def _fixed_graph(spec: wgslfuse.Spec, case: Case) -> Graph:
    """Peers take dynamic dims and params as constants, which can only help them."""
    numbers = {field.name: field.value for field in spec.graph(case).uniforms}
    return replace(spec, dynamic={}, params=()).graph(replace(case, dims={**case.dims, **numbers}))


def _entered(module: ModuleType | ImportError, *arguments: object) -> Entrant | PeerResult:
    if isinstance(module, ImportError):
        return PeerResult("missing", str(module))
    enter: Callable[..., Entrant] = module.enter
    try:
        return enter(*arguments)
    except NotComparableError as error:
        return PeerResult("not comparable", str(error))
    except Exception as error:  # Each peer has errors of its own, and none should end the run.
        return PeerResult("error", f"{type(error).__name__}: {' '.join(str(error).split())[:200]}")


def _verdict(peer: Entrant | PeerResult, own: Entrant, bound: float) -> PeerResult:
    if isinstance(peer, PeerResult):
        return peer
    error = max(max_error(peer.outputs[name], values) for name, values in own.outputs.items())
    if error <= bound and not peer.clocks:
        return PeerResult("not comparable", ON_THE_CPU, error)
    if error <= bound:
        return PeerResult("ok", max_error=error)
    reason = f"max_error {error:.2g}, above {bound:g}"
    return PeerResult("differs", reason, error if math.isfinite(error) else None)


def print_table(console: Console, found: list[Comparison]) -> None:
    table = make_table(["case"], ["wgslfuse", *PEERS])
    for result in found:
        own = show_time(result.median_us) if result.median_us else result.status
        table.add_row(str(result.case), own, *map(_cell, result.peers.values()))
    console.print(table)
    print_reasons(console, found)
    for name in PEERS:
        entries = [(r.case, r.peers[name]) for r in found if name in r.peers]
        ratios = [peer.ratio for _, peer in entries if peer.ratio]
        console.print(f"Ahead of {name} on {sum(r > 1 for r in ratios)} of {len(ratios)} compared.")
        reasons: dict[str, list[str]] = {}
        for case, peer in entries:
            if peer.reason:
                reasons.setdefault(peer.reason, []).append(str(case))
        for reason, cases in reasons.items():
            where = "all cases" if len(cases) == len(entries) else ", ".join(cases)
            console.print(f"  {where}: {reason}", soft_wrap=True)


def _cell(peer: PeerResult) -> str:
    if peer.median_us is None:
        return peer.status
    return f"{show_time(peer.median_us)} {f'{peer.ratio:.2f}x' if peer.ratio else peer.status:>6}"


@click.command(help=__doc__)
@selection_options
@adapter_option
@click.option(
    "--save",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="results/peers/latest.json",
    show_default=True,
    help="Where the run is written, after every case.",
)
def main(selection: Selection, adapter: str | None, save: Path) -> None:
    try:
        cases, device = selection.cases(), open_device(adapter)
    except wgslfuse.WgslfuseError as error:
        click.echo(f"error: {error}", err=True)
        raise SystemExit(error.exit_code) from None
    found: list[Comparison] = []
    with closing(Rig(device, _RACE_SECONDS)) as rig:
        peers = Field(rig)
        heading = {
            "format": 1,
            "date": datetime.now(UTC).date(),
            "adapter": device.adapter.to_json(),
            "versions": peers.versions(),
            "copy_gbps": rig.copy_gbps,
        }
        for spec, case in with_progress(cases, (case for _, case in cases)):
            found.append(peers.compare(spec, case))
            write_text(save, as_json_text({**heading, "cases": [c.to_json() for c in found]}))
    console = make_console()
    console.print(f"{device.adapter}. Beside each peer's time is its ratio to wgslfuse's.\n")
    print_table(console, found)
    if any(result.status not in ("ok", "skipped") for result in found):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
