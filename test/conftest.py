import os
import tempfile
from contextlib import closing
from pathlib import Path

import hypothesis
import pytest

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# No test, nor any process that one starts, reaches the hub or sees the weights that this machine has cached.
_CACHE = tempfile.TemporaryDirectory(prefix="cairn-test-cache-")
os.environ.update(
    HF_HUB_OFFLINE="1", HF_HOME=_CACHE.name, HF_HUB_CACHE=_CACHE.name, XDG_CACHE_HOME=_CACHE.name
)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Whatever uses Vulkan is validated, and the layer prints what it finds.
os.environ["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
os.environ["VK_LAYER_ENABLES"] = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a worker, for their fixtures. So do all live graphs, which need a spare core."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ros" if "test_ros" in item.path.name else item.path.stem))


@pytest.fixture
def vulkan(capfd):
    """The test fails if the validation layer says anything."""
    from cairn_render.backends import open_vulkan

    with closing(open_vulkan()) as backend:
        yield backend
    assert "".join(capfd.readouterr()) == ""


@pytest.fixture(params=["cpu", "vulkan"])
def backend(request):
    from cairn_render.backends import CpuBackend

    return request.getfixturevalue("vulkan") if request.param == "vulkan" else CpuBackend()


@pytest.fixture(scope="session")
def shared():
    """The reference recordings and their scorer, which are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the reference recordings are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def flight(tmp_path_factory):
    """A short simulated flight: `bag/` and its truth."""
    from cairn_bringup.simulator.flight import write_flight
    from cairn_bringup.simulator.plan import SHORT

    folder = tmp_path_factory.mktemp("flight")
    write_flight(folder, SHORT)
    return folder


@pytest.fixture(scope="session")
def stream(flight):
    """That flight's measurements."""
    from cairn_bringup.recordings.opening import open_recording
    from cairn_bringup.recordings.settings import ReadingSettings

    return list(open_recording(flight / "bag", [], None, ReadingSettings()).measurements())
