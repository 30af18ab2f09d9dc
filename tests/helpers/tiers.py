"""What each test needs, and which tier it runs in. `pyproject.toml` describes the markers."""

import ctypes
import importlib.util
import json
import os
import random
import zlib
from collections import defaultdict

import pytest

from tests.helpers.harness import FORMS, ON_MATRICES, ON_OPENGL, ROOT, browser
from wgslfuse.runtime import adapters
from wgslfuse.support.errors import WgslfuseError
from wgslfuse.support.settings import ADAPTER_VARIABLE, ENGINE_VARIABLE

LAVAPIPE = next(ROOT.glob(".venv/lavapipe/share/vulkan/icd.d/*.json"), None)
"""From `.ci/install-lavapipe`."""
ONE_IN = 6
"""Of a crossed sweep's further cases, under `--sample`."""
ONE_FORM_IN = 4
"""Of a sweep's further forms, likewise. Subgroup matrices run every case."""


def add_lavapipe(patch):
    if LAVAPIPE:
        patch.setenv("VK_ADD_DRIVER_FILES", str(LAVAPIPE))


def pytest_configure():
    """Only Dawn is shown that driver, since loading it would slow every process down."""
    if LAVAPIPE:  # Before the system's driver brings in older libraries of the same names.
        ctypes.CDLL(json.loads(LAVAPIPE.read_bytes())["ICD"]["library_path"])

    def enumerate_adapters(engine, real=adapters._enumerate):
        with pytest.MonkeyPatch.context() as patch:
            if engine.name == "dawn":
                add_lavapipe(patch)
            return real(engine)

    adapters._enumerate = enumerate_adapters


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail a test that this machine cannot run"
    )
    parser.addoption("--sample", action="store_true", help="run only a seeded share of each sweep")


def pytest_generate_tests(metafunc):
    if "form" in metafunc.fixturenames:
        has_products = metafunc.definition.get_closest_marker("products")
        metafunc.parametrize("form", FORMS + [ON_MATRICES] * bool(has_products), indirect=True)
    if metafunc.definition.get_closest_marker("each_back_end"):
        back_ends = ["default", pytest.param("opengl", marks=ON_OPENGL)]
        metafunc.parametrize("back_end", back_ends, indirect=True)


@pytest.hookimpl(tryfirst=True)  # Before -m chooses.
def pytest_collection_modifyitems(config, items):
    left_out = set(_take_forms_in_turn(items))
    left_out |= {*_thin_crossed_sweeps(items), *_thin_sweeps_on_opengl(items)}
    if config.getoption("--sample"):
        items[:] = [item for item in items if item not in left_out]


def _thin_crossed_sweeps(items):
    """Cases that show no new value of any parameter are slow. Gives those that a sample omits."""
    tests = defaultdict(list)
    for item in items:
        if item.get_closest_marker("crossed"):
            tests[item.path, item.originalname].append(item)
    for (_, test), cases in tests.items():
        random.Random(test).shuffle(cases)
        seen = set()
        for turn, item in enumerate(
            sorted(cases, key=lambda i: bool(i.get_closest_marker("slow")))
        ):
            values = {(name, repr(value)) for name, value in item.callspec.params.items()}
            if values <= seen:
                item.add_marker("slow")
                if turn % ONE_IN:
                    yield item
            seen |= values


def _thin_sweeps_on_opengl(items):
    """Gives those that a sample omits. Their shaders are the packed form's, on another back end."""
    for item in items:
        is_marked = item.get_closest_marker
        is_swept = is_marked("sweep") and is_marked("opengl") and not is_marked("crossed")
        if is_swept and zlib.crc32(item.nodeid.encode()) % ONE_FORM_IN:
            yield item


def _take_forms_in_turn(items):
    """Each case of a sweep is quick in one form, taken in turn, and slow in the others.

    Gives those of the others that a sample omits.
    """
    forms = defaultdict(lambda: defaultdict(list))
    for item in items:
        is_swept = item.get_closest_marker("sweep") and "form" in item.fixturenames
        if is_swept and not item.get_closest_marker("slow"):
            case = repr({name: v for name, v in item.callspec.params.items() if name != "form"})
            forms[item.path, item.originalname][case].append(item)
    for (_, test), cases in forms.items():
        for turn, runs in enumerate(cases.values(), start=zlib.crc32(test.encode())):
            del runs[turn % len(runs)]
            for place, item in enumerate(runs):
                item.add_marker("slow")
                if not item.get_closest_marker("crossed") and (turn + place) % ONE_FORM_IN:
                    yield item


@pytest.fixture(autouse=True)
def back_end(request, monkeypatch):
    """Gives the test the adapter that it is marked for, or none, and stops it if it lacks one."""
    is_marked = request.node.get_closest_marker
    stop = pytest.fail if request.config.getoption("--no-skips") else pytest.skip
    if is_marked("no_device"):
        monkeypatch.setattr(adapters, "_enumerate", lambda _: pytest.fail("it is marked no_device"))
    if is_marked("opengl"):
        if not any(adapter.backend == "OpenGL" for adapter in adapters.list_adapters()):
            stop("there is no OpenGL adapter")
        monkeypatch.setenv(ADAPTER_VARIABLE, "opengl")
    if is_marked("dawn"):
        if not (adapter := _with_matrices()):
            stop("Dawn has no adapter with subgroup matrices: run .ci/install-lavapipe")
        adapters.list_adapters()  # So that wgpu's adapters are the same in every test.
        add_lavapipe(monkeypatch)
        monkeypatch.setenv(ENGINE_VARIABLE, "dawn")
        monkeypatch.setenv(ADAPTER_VARIABLE, str(adapter))
    if is_marked("shader_f16") and adapters.choose_adapter().target.packs_f16:
        stop("the adapter lacks shader-f16")
    if is_marked("torch") and not importlib.util.find_spec("torch"):
        stop("PyTorch is not installed: `make test-slow` installs it")
    if is_marked("posix") and os.name != "posix":
        stop("this is no POSIX system")
    if is_marked("browser") and not browser():
        stop("neither Chromium nor Chrome is installed")


def _with_matrices():
    try:
        found = adapters.list_adapters(engine="dawn")
    except WgslfuseError:
        return None
    return next((adapter for adapter in found if adapter.target.subgroup_matrix), None)
