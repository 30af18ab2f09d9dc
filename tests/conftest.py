import os
import shutil
import tempfile

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from tests.helpers.harness import FORMS, SPECS, Harness, browser
from wgslfuse.cli import main
from wgslfuse.runtime.device import open_device

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail a test that this machine cannot run"
    )


def pytest_configure(config):
    # Before any adapter is opened, so that tests never touch the user's own cache.
    folder = os.environ["WGSLFUSE_CACHE_DIR"] = tempfile.mkdtemp(prefix="wgslfuse-tests-")
    os.environ.pop("GITHUB_STEP_SUMMARY", None)  # Nor write to a real job's summary.
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_runtest_setup(item):
    stop = pytest.fail if item.config.getoption("--no-skips") else pytest.skip
    if item.get_closest_marker("shader_f16") and open_device().adapter.target.packs_f16:
        stop("the adapter lacks shader-f16")
    if item.get_closest_marker("browser") and not browser():
        stop("neither Chromium nor Chrome is installed")


@pytest.fixture(scope="session")
def device():
    return open_device()


@pytest.fixture(scope="session", params=FORMS)
def form(request, device):
    """A Harness for each way of storing tensors."""
    return Harness(device, request.param)


@pytest.fixture(scope="session")
def f32(device):
    return Harness(device, "f32")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def bias_gelu():
    return SPECS / "bias_gelu.yaml"
