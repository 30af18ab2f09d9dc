"""Small cases with known answers. `tests/compiler/hard_cases.yaml` describes their format."""

import numpy as np
import yaml

from tests.helpers.harness import ROOT

SPEC_KEYS = ("outputs", "params", "temporaries")


def cases_in(file):
    return yaml.safe_load((ROOT / "tests/compiler" / file).read_text())


def arrays_of(case):
    return {name: _data(entry) for name, entry in case["inputs"].items()}


def document_of(case):
    """The case as a spec."""
    inputs = {name: _declaration(entry) for name, entry in case["inputs"].items()}
    return {"inputs": inputs, "ops": case["ops"], **{k: case[k] for k in SPEC_KEYS if k in case}}


def assert_is_the_answer(case, out, rtol):
    if isinstance(case["expect"], list):
        assert out.shape == np.shape(case["expect"])
    bounds = {"rtol": 0} if case.get("exact") else {"rtol": rtol, "atol": 1e-6}
    np.testing.assert_allclose(out, np.array(case["expect"], float), **bounds)


def _data(entry):
    if not isinstance(entry, dict):
        return np.array(entry, float)
    if "data" in entry:
        return np.array(entry["data"], float)
    if "from" in entry:
        return np.arange(np.prod(entry["shape"])).reshape(entry["shape"]) + float(entry["from"])
    array = np.full(entry["shape"], entry["fill"], float)
    for index, value in entry.get("set", ()):
        array[tuple(np.atleast_1d(index))] = value
    return array


def _declaration(entry):
    pinned = {"dtype": entry["dtype"]} if isinstance(entry, dict) and "dtype" in entry else {}
    return {"shape": _data(entry).shape, **pinned}
