"""Finding a depth network's files, and running them."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from cairn_core.errors import InputError
from cairn_depth.network.opening import NoWeightsError, check_model, open_network
from cairn_depth.network.running import network_input
from tiny_models import write_tiny_model


def grey(level, width=640, height=480):
    return np.full((height, width, 3), level, np.uint8)


def predict(model, picture=None):
    return open_network(str(model)).predict(grey(255) if picture is None else picture)


def test_pictures_are_normalised_by_channel_in_rgb_order():
    picture = network_input(np.full((60, 80, 3), (255, 0, 51), np.uint8), (28, 14))
    assert picture.shape == (1, 3, 14, 28) and picture.dtype == np.float32
    expected = [(1 - 0.485) / 0.229, (0 - 0.456) / 0.224, (0.2 - 0.406) / 0.225]
    assert picture[0, :, 5, 5] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("layout", "size"),
    [
        ({}, (224, 294)),
        ({"names": ("image", "depth"), "shape": (1, 3, 518, 518)}, (518, 518)),
        ({"shape": (1, 3, 100, 150), "channel_axis": True}, (98, 140)),
        ({"shape": (None, 3, None, None)}, (224, 294)),
        ({"shape": (1, 3, "side", "side")}, (252, 252)),
        ({"dtype": np.float16}, (224, 294)),
    ],
)
def test_names_shapes_and_types_are_read_from_the_model(tmp_path, layout, size):
    picture = grey(0)
    picture[:240, 320:] = 255
    inverse_depth, metric = predict(write_tiny_model(tmp_path / "net.onnx", **layout), picture)
    assert inverse_depth.shape == size and inverse_depth.dtype == np.float32 and not metric
    corners = inverse_depth[[0, 0, -1, -1], [0, -1, 0, -1]]
    assert corners == pytest.approx([0.514, 4.939, 0.514, 0.514], abs=0.01)


def test_the_input_keeps_its_area_at_any_aspect(tmp_path):
    network = open_network(str(write_tiny_model(tmp_path / "net.onnx")))
    for width, height in [(1280, 720), (720, 1280), (100, 100), (752, 480)]:
        rows, columns = network.predict(grey(9, width, height)).inverse_depth.shape
        assert rows * columns / 14**2 == pytest.approx(324, rel=0.06)
        assert columns / rows == pytest.approx(width / height, rel=0.06)


def test_a_metric_head_is_known_under_any_name_and_gives_inverse_metres(tmp_path):
    inverse_depth, metric = predict(write_tiny_model(tmp_path / "net.onnx", range_m=80))
    assert metric and 1 / inverse_depth.mean() == pytest.approx(80 / (1 + np.exp(-2.439)), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("depth_anything_v2_metric_vkitti_vits.onnx", True),
        ("Depth-Anything-V2-Metric-Small/onnx/model.onnx", True),
        ("vits_indoor_dynamic.onnx", True),
        ("geometric.onnx", False),
        ("outdoor_survey/net.onnx", False),
    ],
)
def test_a_name_can_say_that_a_model_is_metric(tmp_path, name, metric):
    assert predict(write_tiny_model(tmp_path / name)).metric == metric


@pytest.mark.parametrize(("far_share", "range_m"), [(0.05, 20), (0.3, 80)])
def test_the_first_picture_chooses_between_indoors_and_out_for_good(tmp_path, far_share, range_m):
    write_tiny_model(tmp_path / "metric_hypersim.onnx", range_m=20)
    write_tiny_model(tmp_path / "metric_vkitti.onnx", range_m=80)
    network, first = open_network(str(tmp_path)), grey(0)  # black is at 0.12 of the range, white at 0.92
    first[: round(480 * far_share)] = 255
    for picture, share in [(first, 0.12), (grey(255), 0.92), (grey(0), 0.12)]:
        assert 1 / network.predict(picture).inverse_depth[-1, 0] == pytest.approx(share * range_m, rel=0.01)


def test_a_copy_of_a_hub_repository_flies_its_8_bit_file(tmp_path):
    for side, name in [(28, "model"), (42, "model_fp16"), (56, "model_quantized")]:
        write_tiny_model(tmp_path / "onnx" / f"{name}.onnx", shape=(1, 3, side, side))
    assert predict(tmp_path).inverse_depth.shape == (56, 56)


def test_unusable_files_are_refused_before_anything_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = write_tiny_model(tmp_path / "two" / "a.onnx").read_bytes()
    write_tiny_model(tmp_path / "two" / "b.onnx")
    write_tiny_model(tmp_path / "grey.onnx", shape=(1, 1, 28, 28))
    (tmp_path / "empty").mkdir()
    for name, content in {"cut.onnx": whole[:900], "blank.onnx": b"", "net.pth": b"PK\3\4" * 9}.items():
        (tmp_path / name).write_bytes(content)
    causes = {
        "There is no depth model": [
            "",
            "gone.onnx",
            "models/gone.onnx",
            "models/a.pth",
            "empty/gone",
            "x" * 300,
        ],
        "holds no .onnx file": ["empty"],
        "several models: a.onnx, b.onnx": ["two"],
        "is no ONNX model": ["cut.onnx", "blank.onnx", "net.pth"],
        r"is no depth model.*\[1, 1, 28, 28\]": ["grey.onnx"],
    }
    for cause, models in causes.items():
        for model in models:
            with pytest.raises(InputError, match=cause):
                check_model(model)


def test_a_graph_that_the_runtime_cannot_load_is_refused_quietly(tmp_path, capfd):
    path = write_tiny_model(tmp_path / "net.onnx")
    model = onnx.load(path)
    model.graph.node[0].op_type = "Unheard"
    onnx.save(model, path)
    with pytest.raises(InputError, match=r"cannot run.*Unheard"):
        open_network(str(path))
    assert not capfd.readouterr().err


def test_an_output_that_is_no_map_of_the_picture_is_refused_on_opening(tmp_path):
    path = write_tiny_model(tmp_path / "net.onnx")
    model = onnx.load(path)
    model.graph.node[0].attribute[1].ints[:] = [14, 28]  # the strides
    onnx.save(model, path)
    with pytest.raises(InputError, match=r"\[224, 154\] values, which are no map"):
        open_network(str(path))


def test_weights_that_are_not_at_hand_are_no_input_error():
    with pytest.raises(
        NoWeightsError, match=r"no folder here.*measured depth alone;.*run `cairn model owner/name`"
    ):
        open_network("owner/name")


def test_the_libraries_load_late_and_with_their_telemetry_off():
    script = (
        "import os, sys; from cairn_depth.network.opening import check_model\n"
        "check_model('none'); check_model('owner/name')\n"
        "assert not {'onnx', 'onnxruntime', 'huggingface_hub'} & set(sys.modules)\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == os.environ['HF_HUB_DISABLE_TELEMETRY'] == '1'"
    )
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
