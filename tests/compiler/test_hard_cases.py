import json

import pytest

from tests.helpers.harness import FORMS, ON_MATRICES, ON_OPENGL, Harness
from tests.helpers.known_answers import arrays_of, assert_is_the_answer, cases_in, document_of
from wgslfuse.frontend.yaml.reader import parse_spec

F32_ON_OPENGL = pytest.param("f32", marks=ON_OPENGL, id="f32-opengl")


def runs(file, forms):
    """The quick tier runs the fused plan, and leaves `shader-f16` to the slow one."""
    for case in cases_in(file):
        for form in forms:
            [storage] = form.values
            dtype = "f32" if storage == "f32" else "f16"
            if case.get("dtype", dtype) == dtype:
                name = f"{case['name']}-{form.id or storage}"
                marks = [*form.marks, *[pytest.mark.slow] * (storage == "f16")]
                yield pytest.param(case, storage, True, id=f"{name}-fused", marks=marks)
                if case.get("unfused_in", dtype) == dtype:
                    marks = [*form.marks, pytest.mark.slow]
                    yield pytest.param(case, storage, False, id=f"{name}-unfused", marks=marks)


RUNS = [
    *runs("hard_cases.yaml", [*FORMS, ON_MATRICES]),
    *runs("fused_cases.yaml", [*FORMS, ON_MATRICES, F32_ON_OPENGL]),
    *runs("attention_cases.yaml", [*FORMS, ON_MATRICES, F32_ON_OPENGL]),
    *runs("type_cases.yaml", [*FORMS, F32_ON_OPENGL]),
]


@pytest.mark.parametrize(("case", "storage", "fused"), RUNS)
def test_gives_the_known_answer(device, case, storage, fused):
    harness, spec = Harness(device, storage), parse_spec(json.dumps(document_of(case)))
    [out] = harness.run_spec(spec, arrays_of(case), fused).values()
    assert_is_the_answer(case, out, harness.rtol)
