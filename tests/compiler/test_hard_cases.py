from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.helpers.harness import FORMS, Harness

CASES = yaml.safe_load((Path(__file__).parent / "hard_cases.yaml").read_text())
RUNS = [
    pytest.param(case, form, id=f"{case['name']}-{form}", marks=getattr(entry, "marks", ()))
    for case in CASES
    for entry, form in zip(FORMS, ("f32", "f16", "packed"), strict=True)
    if case.get("dtype", form) == form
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
