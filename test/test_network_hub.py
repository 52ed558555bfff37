"""Fetching weights from a mock hub. The client reads its settings once, so each use is a process."""

import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from cairn_depth.settings import DepthSettings
from mock_hub import MockHub
from tiny_models import write_tiny_model

DEFAULT = DepthSettings.model
FLY = f"""
import sys, numpy
from cairn_depth.network.opening import NoWeightsError, open_network
try:
    network = open_network({DEFAULT!r}, float(sys.argv[1]))
    print(network.predict(numpy.zeros((48, 48, 3), "u1")).inverse_depth.shape)
except NoWeightsError as error:
    print(error)
"""
CAIRN = Path(sys.executable).with_name("cairn")


@pytest.fixture
def hub(tmp_path):
    """Its two files are told apart by the size of their output."""
    hub = MockHub(tmp_path / "cache")
    for name, shape in [("model", (1, 3, "h", "w")), ("model_quantized", (1, 3, 28, 28))]:
        path = write_tiny_model(tmp_path / f"{name}.onnx", shape=shape)
        hub.files[f"{DEFAULT}/onnx/{path.name}"] = path.read_bytes()
    yield hub
    hub.close()


def run(hub, *command):
    return subprocess.run(command, env=hub.environment, capture_output=True, text=True, timeout=60)


def fly(hub, wait_s=600):
    done = run(hub, sys.executable, "-c", FLY, str(wait_s))
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_a_flight_fetches_the_8_bit_file_once_and_asks_nothing_else(hub):
    assert fly(hub) == "(28, 28)"
    assert {path for _, path in hub.requests} == {f"/{DEFAULT}/resolve/main/onnx/model_quantized.onnx"}
    hub.requests.clear()
    assert fly(hub) == "(28, 28)" and not hub.requests


def test_a_flight_uses_what_cairn_model_made_of_the_float_file(hub, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.tile(np.arange(200, dtype=np.uint8), (150, 1)))
    done = run(hub, CAIRN, "model", "--patches=100", f"--pictures={tmp_path / 'a.png'}")
    assert done.returncode == 0 and "Flights use it by default" in done.stdout, done.stderr
    hub.requests.clear()
    assert fly(hub) == "(140, 140)" and not hub.requests


@pytest.mark.parametrize(("fault", "cause"), [(503, "HTTP 503"), ("silent", "did not answer")])
def test_a_hub_that_fails_is_asked_once_and_costs_one_sentence(hub, fault, cause):
    hub.fault, hub.environment["HF_HUB_ETAG_TIMEOUT"] = fault, "100000"
    sentence = fly(hub)
    assert cause in sentence and "measured depth alone; run `cairn model` while online" in sentence
    assert ". " not in sentence and len(hub.requests) <= 1


def test_cairn_model_fails_with_the_cause_when_the_hub_refuses(hub):
    hub.fault = 403
    done = run(hub, CAIRN, "model")
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1
    assert "HTTP 403" in done.stderr and "cairn model FILE" in done.stderr


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_connection(hub, tmp_path):
    hub.environment["HF_HUB_CACHE"] = str(tmp_path / "model.onnx")
    assert "cache cannot be used: Not a directory" in fly(hub)


def test_a_stalled_download_holds_nothing_up_and_spoils_nothing(hub, tmp_path):
    hub.fault, hub.environment["HF_HUB_DOWNLOAD_TIMEOUT"] = "stalls", "100000"
    assert "took more than 0.5 s" in fly(hub, wait_s=0.5)

    hub.fault = None
    assert fly(hub) == "(28, 28)"
    assert not list(tmp_path.rglob("*.incomplete"))


def test_ctrl_c_ends_cairn_model_in_the_middle_of_a_download(hub):
    hub.fault, hub.environment["HF_HUB_DOWNLOAD_TIMEOUT"] = "stalls", "100000"
    command = subprocess.Popen(
        [CAIRN, "model"],
        env=hub.environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
        stderr=subprocess.PIPE,
        text=True,
    )
    assert hub.stalled.wait(60)
    command.send_signal(signal.SIGINT)
    assert "Traceback" not in command.communicate(timeout=60)[1] and command.returncode == 130
