from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.helpers.harness import FORMS, Harness

CASES = yaml.safe_load((Path(__file__).parent / "hard_cases.yaml").read_text())
RUNS = [
    pytest.param(
        case, *form.values, id=f"{case['name']}-{form.id or form.values[0]}", marks=form.marks
    )
    for case in CASES
    for form in FORMS
    if "dtype" not in case or form.values == (case["dtype"],)
]


def data(entry):
    if not isinstance(entry, dict):
        return np.array(entry, float)
    if "fill" in entry:
        return np.full(entry["shape"], entry["fill"], float)
    return np.arange(np.prod(entry["shape"]), dtype=float).reshape(entry["shape"]) + entry["from"]


@pytest.mark.parametrize("fused", [True, False], ids=["fused", "unfused"])
@pytest.mark.parametrize(("case", "storage"), RUNS)
def test_gives_the_known_answer(device, case, storage, fused):
    harness = Harness(device, storage)
    arrays = {name: data(entry) for name, entry in case["inputs"].items()}
    out = harness.run(arrays, *case["ops"], fused=fused)
    if isinstance(case["expect"], list):
        assert out.shape == np.shape(case["expect"])
    np.testing.assert_allclose(out, case["expect"], rtol=harness.rtol, atol=1e-6)
