"""How `benchmarks/peers.py` judges a peer. The real ones are optional, so these are stand-ins."""

import importlib
import json
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import wgslfuse
from tests.helpers.harness import ROOT, first_case, graph_of
from tests.helpers.models import MODELS
from wgslfuse.bench.check.data import generate_inputs, weights_for
from wgslfuse.bench.check.error import max_error
from wgslfuse.graph.reference import evaluate_op_by_op


@pytest.fixture
def race(monkeypatch, tmp_path):
    """Runs the script on `2 * x`, against a peer that `enter` makes and with PyTorch missing."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    peer, peers = map(importlib.import_module, ["peer", "peers"])
    spec, saved = tmp_path / "double.yaml", tmp_path / "saved.json"
    spec.write_text("inputs: {x: [64]}\nops: [2 * x]\ndtypes: [f32]\n")

    def run(enter, code=0):
        stand_in = SimpleNamespace(enter=lambda graph, inputs, *_: enter(peer, inputs["x"]))
        modules = {"peer_onnx": stand_in, "peer_torch": ImportError("No module named 'torch'")}
        monkeypatch.setattr(peers, "optional", modules.get)
        result = CliRunner().invoke(peers.main, [str(spec), "--save", str(saved)])
        assert result.exit_code == code, result.output
        [case] = json.loads(saved.read_text())["cases"]
        assert case["peers"]["torch eager"]["status"] == "missing"
        assert "Ahead of torch eager on 0 of 0" in result.output
        return case, case["peers"]["ORT WebGPU"], result.output

    return run


def test_a_peer_that_agrees_is_compared_in_its_fastest_configuration(race):
    clocks = [lambda runs: 9.0 * runs, lambda runs: 5.0 * runs]
    case, peer, output = race(lambda peer, x: peer.Entrant({"out": x + x}, clocks))
    assert peer["median_us"] == 5e6
    assert peer["ratio"] == pytest.approx(5e6 / case["wgslfuse"]["median_us"])
    assert "Ahead of ORT WebGPU on 1 of 1" in output


def test_a_peer_that_differs_has_no_ratio(race):
    case, peer, _ = race(lambda peer, x: peer.Entrant({"out": 3 * x}, [float]), code=1)
    assert (case["status"], peer["status"], peer["ratio"]) == ("wrong", "differs", None)


def test_of_a_peer_s_forms_the_fastest_that_agrees_counts(race):
    def enter(peer, x):
        wrong = peer.Entrant({"out": 3 * x}, [lambda runs: 1.0 * runs], "wrong")
        fused = peer.Entrant({"out": 2 * x}, [lambda runs: 4.0 * runs], "fused")
        return peer.Entrant({"out": x + x}, [lambda runs: 9.0 * runs], alternatives=[wrong, fused])

    _, peer, _ = race(enter)
    assert (peer["status"], peer["form"], peer["median_us"]) == ("ok", "fused", 4e6)


@pytest.mark.no_device
def test_spelled_out_attention_and_weights_are_found(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    forms = importlib.import_module("peer_forms")
    block, dense = (
        graph_of(wgslfuse.load(ROOT / f"benchmarks/field/{name}.yaml"))
        for name in ("vit_block", "dense")
    )
    [fused] = [n for n in forms.with_fused_attention(block).nodes() if n.op_name == "attention"]
    assert [o.shape for o in fused.operands[:3]] == [(2, 11, 16)] * 3
    assert fused.operands[-1].constant == 0.25
    assert forms.with_fused_attention(dense) is None
    assert [item.name for item in block.inputs if item.node not in forms.weights_of(block)] == ["x"]


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.no_device
def test_pytorch_decodes_in_three_forms_that_agree(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    graph = graph_of(wgslfuse.load(ROOT / "benchmarks/field/decode.yaml"))
    entrant = importlib.import_module("peer_torch").enter(graph, generate_inputs(graph), False)
    fused, as_heads = entrant.alternatives
    assert as_heads.form.endswith("queries as heads")
    for form in (fused, as_heads):
        np.testing.assert_allclose(form.outputs["out"], entrant.outputs["out"], atol=1e-5)


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.no_device
@pytest.mark.parametrize("name", ["minilm", "resnet18", "smollm2"])
def test_a_model_is_the_same_in_each_statement_for_the_peers(monkeypatch, name):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    peers, peer_torch = map(importlib.import_module, ["peers", "peer_torch"])
    spec = wgslfuse.load(MODELS / f"{name}.yaml")
    case, graph = first_case(spec), graph_of(spec)
    given, weights = generate_inputs(graph), weights_for(spec, case, graph)
    exact = evaluate_op_by_op(graph.as_written, {**given, **weights.declared})
    statements = peers._statements(peers._fixed_graph(spec, case), given, weights, case)
    assert len(statements) == 2
    for statement in statements.values():
        outputs = peer_torch.enter(*statement, False).outputs
        assert max(max_error(values, exact[name]) for name, values in outputs.items()) < 1e-4


def fall_back(peer, x):
    raise peer.NotComparableError("Mul falls back to the CPU")


@pytest.mark.parametrize(
    ("enter", "status", "reason"),
    [
        (fall_back, "not comparable", "falls back"),
        (lambda peer, x: peer.Entrant({"out": 2 * x}, []), "not comparable", "on the CPU"),
        (lambda peer, x: x[99], "error", "IndexError"),
    ],
)
def test_a_peer_that_cannot_race_is_not_beaten(race, enter, status, reason):
    _, peer, output = race(enter)
    assert (peer["status"], peer["ratio"]) == (status, None)
    assert reason in output and "Ahead of ORT WebGPU on 0 of 0" in output
