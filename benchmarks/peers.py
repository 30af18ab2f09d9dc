"""Races wgslfuse against PyTorch and ONNX Runtime's WebGPU provider, on one GPU.

With no paths it takes specs/, benchmarks/linear_rows.yaml and benchmarks/field/, less the sizes
that are only for tests. Whole models are under examples/models/.

The peers are optional: pip install torch onnx onnxruntime onnxruntime-ep-webgpu
"""

import importlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import click
from peer import ON_THE_CPU, Entrant, NotComparableError
from peer_models import Statement, for_peers
from rich.console import Console

import wgslfuse
from wgslfuse.bench.check.data import generate_inputs, weights_for
from wgslfuse.bench.check.error import max_error
from wgslfuse.bench.timing.rig import Rig
from wgslfuse.bench.timing.sampling import Contender, Timing, race
from wgslfuse.cli.options import Selection, adapter_option, as_json_text, selection_options
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.frontend.weights import StoredWeights
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.outcome import Outcome
from wgslfuse.plan.plan import Case
from wgslfuse.report.style import make_console, make_table, print_reasons, show_time, with_progress
from wgslfuse.runtime.adapters import Adapter
from wgslfuse.runtime.device import Device, open_device
from wgslfuse.runtime.engines import DEFAULT_ENGINE, ENGINES
from wgslfuse.runtime.executor import BoundPlan, allocate, run_in, write_inputs
from wgslfuse.support.arrays import Array
from wgslfuse.support.files import write_text

EAGER, COMPILED, ORT = PEERS = ("torch eager", "torch.compile", "ORT WebGPU")
AGREEMENT = 10
"""Times wgslfuse's own tolerance. Peers round after every op, and some sum in f16."""

_RACE_SECONDS = 0.25
_MAX_RUNS = 200
_HERE = Path(__file__).parent
_PATHS = (_HERE.parent / "specs", _HERE / "linear_rows.yaml", _HERE / "field")
_TEST_SIZES = ("tiny", "small")


@dataclass
class PeerResult:
    status: Literal["ok", "differs", "missing", "not comparable", "error"]
    reason: str | None = None
    max_error: float | None = None
    median_us: float | None = None
    spread: float | None = None
    ratio: float | None = None
    """Its time over that of wgslfuse's faster engine. Only a peer that agrees has one."""
    form: str | None = None
    """The one that was fastest."""


Form = tuple[PeerResult, Sequence[Callable[[int], float]]]
"""The verdict on one form of a case, and its clocks."""


@dataclass
class Comparison(Outcome):
    engines: dict[str, Timing] = field(default_factory=dict)
    peers: dict[str, PeerResult] = field(default_factory=dict)

    @property
    def best(self) -> Timing | None:
        return min(self.engines.values(), key=lambda timing: timing.median_us, default=None)

    def to_json(self) -> dict[str, Any]:
        peers = {name: asdict(peer) for name, peer in self.peers.items()}
        engines = {name: _times(timing) for name, timing in self.engines.items()}
        best = self.best and _times(self.best)
        return {**super().to_json(), "wgslfuse": best, "engines": engines, "peers": peers}


def _times(timing: Timing) -> dict[str, float]:
    return {"median_us": timing.median_us, "spread": timing.spread}


def optional(name: str) -> ModuleType | ImportError:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        return error


class Field:
    """wgslfuse with default settings, on each engine; and the peers that are installed."""

    def __init__(self, rigs: Mapping[str, Rig], onnx_file: Path | None = None) -> None:
        self._rigs = rigs
        self._onnx_file = onnx_file
        self._torch, self._onnx = optional("peer_torch"), optional("peer_onnx")

    def versions(self) -> dict[str, str]:
        packages = (rig.device.adapter.engine.api.__name__ for rig in self._rigs.values())
        found = {"wgslfuse": wgslfuse.__version__, **{name: version(name) for name in packages}}
        for module in (self._torch, self._onnx):
            found |= getattr(module, "VERSIONS", {})
        return found

    def compare(self, spec: wgslfuse.Spec, case: Case) -> Comparison:
        result, graph, fixed = Comparison(case), spec.graph(case), _fixed_graph(spec, case)
        with result.catching(), ExitStack() as held, ThreadPoolExecutor() as pool:
            given, weights = generate_inputs(graph), weights_for(spec, case, graph)
            inputs = {**given, **weights}
            # Side by side, since uploading and compiling take far longer than the race.
            entering = pool.map(
                lambda rig: _own(rig, graph, case, inputs, held), self._rigs.values()
            )
            statements = _statements(fixed, given, weights, case) if spec.is_model else {}
            best = next(iter(statements.values()), (fixed, inputs))
            stated = statements if statements and not self._onnx_file else {"": best}
            onnx = pool.submit(_entered, self._onnx, stated, case.dtype, self._onnx_file)
            entered = {
                EAGER: _entered(self._torch, {"": best}, False),
                COMPILED: _entered(self._torch, {"": best}, True),
                ORT: onnx.result(),
            }
            own = dict(zip(self._rigs, entering, strict=True))
            bound = AGREEMENT * (spec.tolerance or case.dtype.storage.tolerance)
            judge = partial(_judged, own=own[DEFAULT_ENGINE], bound=bound)
            others = [judge(entrant) for name, entrant in own.items() if name != DEFAULT_ENGINE]
            forms = dict(zip(entered, pool.map(judge, entered.values()), strict=True))
            self._race(own, forms, result)
            checked = [
                p for p in result.peers.values() if p.status == "differs" or p.max_error is not None
            ]
            if any(verdict.status != "ok" for [(verdict, _)] in others):
                result.status, result.reason = "wrong", "wgslfuse's engines disagree"
            elif checked and all(peer.status == "differs" for peer in checked):
                result.status, result.reason = "wrong", "no peer agrees with wgslfuse"
        return result

    def _race(
        self, own: Mapping[str, Entrant], peers: Mapping[str, list[Form]], result: Comparison
    ) -> None:
        clocks = [clock for entrant in own.values() for clock in entrant.clocks]
        clocks += [clock for forms in peers.values() for _, some in forms for clock in some]
        self._rigs[DEFAULT_ENGINE].wake()
        timings = iter(race([Contender(clock, _MAX_RUNS) for clock in clocks], _RACE_SECONDS))
        result.engines = {name: next(timings) for name in own}
        assert result.best
        for name, forms in peers.items():
            timed = [replace(form, **_times(next(timings))) for form, some in forms for _ in some]
            peer = result.peers[name] = min(
                timed, key=lambda form: (form.status != "ok", form.median_us), default=forms[0][0]
            )
            if peer.status == "ok" and peer.median_us:
                peer.ratio = peer.median_us / result.best.median_us


def _own(
    rig: Rig, graph: Graph, case: Case, inputs: Mapping[str, Array], held: ExitStack
) -> Entrant:
    """On one set of buffers, as the peers are."""
    device = rig.device
    plan = compile_graph(graph, case, device.adapter.target).plan
    check_plan(plan, device.adapter.target)
    memory = held.enter_context(allocate(device, dict.fromkeys(plan.buffers, 1)))
    write_inputs(memory, inputs)
    outputs = run_in(device, plan, memory, poison=True)
    return Entrant(
        outputs, [partial(rig.timer.seconds, BoundPlan(device, plan.dispatches, memory))]
    )


def _fixed_graph(spec: wgslfuse.Spec, case: Case) -> Graph:
    """Peers take dynamic dims and params as constants, which can only help them."""
    numbers = {field.name: field.value for field in spec.graph(case).uniforms}
    return replace(spec, dynamic={}, params=()).graph(replace(case, dims={**case.dims, **numbers}))


def _statements(
    fixed: Graph, given: Mapping[str, Array], weights: StoredWeights, case: Case
) -> dict[str, Statement]:
    """Of a model, by name: with its weights as wgslfuse stores them, and as they are written."""
    assert fixed.as_written
    return {
        "joined and folded": for_peers(fixed, {**given, **weights}, case.dtype),
        "as declared": for_peers(fixed.as_written, {**given, **weights.declared}, case.dtype),
    }


def _entered(
    module: ModuleType | ImportError, statements: Mapping[str, Statement], *options: object
) -> Entrant | PeerResult:
    if isinstance(module, ImportError):
        return PeerResult("missing", str(module))
    enter: Callable[..., Entrant] = module.enter
    try:
        entrants = {name: enter(*statement, *options) for name, statement in statements.items()}
    except NotComparableError as error:
        return PeerResult("not comparable", str(error))
    except Exception as error:  # Each peer has errors of its own, and none should end the run.
        return PeerResult("error", f"{type(error).__name__}: {' '.join(str(error).split())[:200]}")
    first, *others = (
        replace(form, form=", ".join(filter(None, (name, form.form))), alternatives=())
        for name, entrant in entrants.items()
        for form in (entrant, *entrant.alternatives)
    )
    return replace(first, alternatives=others)


def _judged(peer: Entrant | PeerResult, own: Entrant, bound: float) -> list[Form]:
    if isinstance(peer, PeerResult):
        return [(peer, [])]
    return [(_verdict(form, own, bound), form.clocks) for form in (peer, *peer.alternatives)]


def _verdict(peer: Entrant, own: Entrant, bound: float) -> PeerResult:
    error = max(max_error(values, own.outputs[name]) for name, values in peer.outputs.items())
    if error <= bound and not peer.clocks:
        return PeerResult("not comparable", ON_THE_CPU, error)
    if error <= bound:
        return PeerResult("ok", max_error=error, form=peer.form)
    reason = f"max_error {error:.2g}, above {bound:g}"
    return PeerResult("differs", reason, error if math.isfinite(error) else None, form=peer.form)


def print_table(console: Console, found: list[Comparison], engines: Sequence[str]) -> None:
    table = make_table(["case"], [*engines, *PEERS])
    for result in found:
        own = [show_time(timing.median_us) for timing in result.engines.values()]
        table.add_row(str(result.case), *own or [result.status], *map(_cell, result.peers.values()))
    console.print(table)
    print_reasons(console, found)
    for name in PEERS:
        entries = [(r, r.peers[name]) for r in found if name in r.peers]
        compared = [(r.engines, peer.median_us or 0) for r, peer in entries if peer.ratio]
        wins = {e: sum(own[e].median_us < time for own, time in compared) for e in engines}
        counts = (f"{count} of {len(compared)} through {e}" for e, count in wins.items())
        console.print(f"Ahead of {name} on {', and '.join(counts)}.", soft_wrap=True)
        reasons: dict[str, list[str]] = {}
        for result, peer in entries:
            if peer.reason:
                reasons.setdefault(peer.reason, []).append(str(result.case))
        for reason, cases in reasons.items():
            where = "all cases" if len(cases) == len(entries) else ", ".join(cases)
            console.print(f"  {where}: {reason}", soft_wrap=True)


def _cell(peer: PeerResult) -> str:
    if peer.median_us is None:
        return peer.status
    return f"{show_time(peer.median_us)} {f'{peer.ratio:.2f}x' if peer.ratio else peer.status:>6}"


def _cases(selection: Selection) -> list[tuple[wgslfuse.Spec, Case]]:
    if selection.paths:
        return selection.cases()
    every = replace(selection, paths=_PATHS).cases()
    return [pair for pair in every if selection.sizes or pair[1].size not in _TEST_SIZES]


def _other_engines(adapter: Adapter) -> Iterator[Device]:
    """On the same card."""
    for engine in ENGINES:
        if engine != adapter.engine.name:
            try:
                yield open_device(adapter.device, engine=engine)
            except wgslfuse.WgslfuseError as error:
                click.echo(f"Leaving out {engine}: {error.message}", err=True)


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
@click.option(
    "--onnx",
    "onnx_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The model that the one spec was imported from, for ONNX Runtime to run.",
)
def main(selection: Selection, adapter: str | None, save: Path, onnx_file: Path | None) -> None:
    try:
        cases, first = _cases(selection), open_device(adapter, engine=DEFAULT_ENGINE)
    except wgslfuse.WgslfuseError as error:
        click.echo(f"error: {error}", err=True)
        raise SystemExit(error.exit_code) from None
    found: list[Comparison] = []
    with ExitStack() as held:
        rigs = {
            device.adapter.engine.name: held.enter_context(closing(Rig(device, _RACE_SECONDS)))
            for device in (first, *_other_engines(first.adapter))
        }
        peers = Field(rigs, onnx_file)
        heading = {
            "format": 1,
            "date": datetime.now(UTC).date(),
            "adapter": first.adapter.to_json(),
            "versions": peers.versions(),
            "copy_gbps": rigs[DEFAULT_ENGINE].copy_gbps,
            "engine_copy_gbps": {name: rig.copy_gbps for name, rig in rigs.items()},
        }
        for spec, case in with_progress(cases, (case for _, case in cases)):
            found.append(peers.compare(spec, case))
            write_text(save, as_json_text({**heading, "cases": [c.to_json() for c in found]}))
    console = make_console()
    console.print(f"{first.adapter}. Beside a peer's time is its ratio to the faster engine's.\n")
    print_table(console, found, list(rigs))
    if any(result.status not in ("ok", "skipped") for result in found):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
