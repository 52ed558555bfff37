"""`cairn model`, on files."""

import re
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from cairn_bringup.cli import main
from cairn_depth.network.graph import CPU
from cairn_depth.network.opening import open_network
from cairn_depth.network.preparing import Preparation
from cairn_depth.network.quantising import eight_bit_forms
from cairn_depth.network.trials import Trial, errors
from tiny_models import write_tiny_model

WHITE = np.full((48, 48, 3), 255, np.uint8)


@pytest.fixture(autouse=True)
def in_a_folder_with_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("photos").mkdir()
    for index, coarse in enumerate(np.random.default_rng(0).integers(0, 256, (12, 4, 5), np.uint8)):
        cv2.imwrite(f"photos/{index}.png", cv2.resize(coarse, (160, 120)))


def cairn_model(*arguments):
    return main(["model", "--pictures=photos", *arguments])


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def with_convolutions(path):
    """Puts three in front, which change nothing."""
    model = onnx.load(path)
    tensors = ["pixel_values", "first", "second", "third"]
    model.graph.node[0].input[0] = tensors[-1]
    for index in range(3):
        weights = numpy_helper.from_array(np.eye(3, dtype="f4")[..., None, None], f"kernel_{index}")
        model.graph.initializer.append(weights)
        model.graph.node.insert(
            index, helper.make_node("Conv", [tensors[index], weights.name], [tensors[index + 1]])
        )
    onnx.save(model, path)


def test_it_writes_8_bit_weights_and_reports_their_true_error(capsys):
    source = write_tiny_model(Path("net.onnx"))
    assert main(["model", "net.onnx", "--pictures=photos/0.png", "--out=small.onnx"]) == 0
    assert "MatMulInteger" in operators("small.onnx") and "MatMul" not in operators("small.onnx")
    picture = cv2.imread("photos/0.png")
    true, rough = (open_network(str(path)).predict(picture).inverse_depth for path in (source, "small.onnx"))
    reported = float(re.search(r"8-bit +CPU.*?x +([\d.]+) %.*chosen", capsys.readouterr().out)[1])
    assert 0 < reported == pytest.approx(100 * np.abs(rough - true).mean() / true.mean(), abs=0.006)
    assert sorted(path.name for path in Path().iterdir()) == ["net.onnx", "photos", "small.onnx"]


def test_convolutions_are_calibrated_on_the_users_pictures(capsys):
    with_convolutions(write_tiny_model(Path("net.onnx")))
    assert cairn_model("net.onnx") == 0
    plain, calibrated = map(float, re.findall(r"8-bit.*?x +([\d.]+) %", capsys.readouterr().out))
    assert plain < 2 and calibrated < 2


def test_the_calibrated_range_follows_the_inputs():
    def input_step(brightest):
        shape = [
            size.dim_value or 28 for size in onnx.load("net.onnx").graph.input[0].type.tensor_type.shape.dim
        ]
        inputs = [{"pixel_values": np.full([1, *shape[1:]], brightest, np.float32)}]
        graph = onnx.load(dict(eight_bit_forms(Path("net.onnx"), inputs))["8-bit, calibrated"]).graph
        (convolution,) = (node for node in graph.node if node.op_type == "QLinearConv")
        return next(numpy_helper.to_array(t) for t in graph.initializer if t.name == convolution.input[1])

    with_convolutions(write_tiny_model(Path("net.onnx")))
    assert input_step(2.0) == pytest.approx(4 * input_step(0.5))


def test_a_flight_uses_the_prepared_model_until_the_file_changes(capsys):
    write_tiny_model(Path("net.onnx"))
    assert cairn_model("net.onnx", "--kind=metric", "--patches=25") == 0
    assert cairn_model("net.onnx", "--keep") == 0
    inverse_depth, metric = open_network("net.onnx").predict(WHITE)
    assert metric and inverse_depth.shape == (70, 70)
    write_tiny_model(Path("net.onnx"), hidden=8)
    assert not open_network("net.onnx").predict(WHITE).metric


def test_an_indoor_and_an_outdoor_model_are_prepared_together():
    write_tiny_model(Path("pair/hypersim.onnx"), range_m=20)
    write_tiny_model(Path("pair/vkitti.onnx"), range_m=80)
    assert cairn_model("pair", "--out=small") == 0
    for picture, depth_m in [(WHITE, 0.92 * 80), (0 * WHITE, 0.12 * 20)]:
        assert 1 / open_network("small").predict(picture).inverse_depth.mean() == pytest.approx(
            depth_m, rel=0.15
        )


def test_a_tilde_is_the_home_folder_and_a_killed_runs_trials_are_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write_tiny_model(Path("net.onnx"))
    write_tiny_model(Path("home/.trials-small/original.onnx"))
    assert cairn_model("net.onnx", "--out=~/small.onnx") == 0
    assert [path.name for path in Path("home").iterdir()] == ["small.onnx"]


def test_a_cache_that_cannot_be_written_names_its_variable(monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(write_tiny_model(Path("net.onnx").absolute())))
    assert cairn_model("net.onnx") == 2 and "Set XDG_CACHE_HOME" in capsys.readouterr().err


def test_half_floats_and_8_bit_models_are_kept_as_they_are(capsys):
    write_tiny_model(Path("half.onnx"), dtype=np.float16)
    assert cairn_model("half.onnx", "--out=same.onnx") == 0
    assert operators("same.onnx") == operators("half.onnx")
    write_tiny_model(Path("net.onnx"))
    assert cairn_model("net.onnx", "--out=once.onnx") == cairn_model("once.onnx", "--out=twice.onnx") == 0
    assert operators("twice.onnx") == operators("once.onnx") and "8-bit, as given" in capsys.readouterr().out


def test_pictures_come_from_a_recording_or_from_the_simulator(flight, capsys):
    write_tiny_model(Path("net.onnx"))
    assert main(["model", "net.onnx", f"--pictures={flight / 'bag'}"]) == main(["model", "net.onnx"]) == 0
    said = capsys.readouterr().out
    assert "8 others to calibrate on" in said and "from the simulator" in said and said.count("chosen") == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["none"], "nothing to prepare"),
        (["gone.onnx"], "There is no depth model"),
        (["net.onnx", "--out=net.onnx"], "replace the original"),
        (["net.onnx", "--out=photos"], "ends with .onnx"),
        (["net.onnx", "--out=net.onnx/in.onnx"], "Cannot write"),
        (["pair", "--out=pair/small"], "four models"),
        (["owner/name"], "no folder here: HF_HUB_OFFLINE is set. Unset it"),
        (["net.onnx", "--pictures=gone.png"], "as a picture"),
        (["net.onnx", "--pictures=gone"], "does not exist"),
    ],
)
def test_bad_input_is_one_message(capsys, arguments, cause):
    write_tiny_model(Path("net.onnx"))
    write_tiny_model(Path("pair/indoor.onnx"))
    write_tiny_model(Path("pair/outdoor.onnx"))
    assert cairn_model(*arguments) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message


def test_the_fit_takes_out_scale_and_shift_but_not_shape():
    reference = np.linspace(1, 3, 100).reshape(10, 10)
    assert errors([1.1 * reference + 0.2], [reference]) == pytest.approx((0.2, 0), abs=1e-6)
    assert errors([reference.T], [reference])[1] > 0.1


@pytest.mark.parametrize(
    ("pass_s", "error", "wins"),
    [(0.05, 0.01, True), (0.05, 0.3, False), (0.195, 0.0, False), (0.8, 0.0, False)],
)
def test_an_accelerator_must_be_faster_and_agree_with_the_cpu(pass_s, error, wins):
    on_cpu = Trial("8-bit", Path(), CPU, 0.2, 0.02, 0.02)
    accelerated = Trial("float", Path(), "OtherExecutionProvider", pass_s, error, error)
    result = Preparation(Trial("float", Path(), CPU, 0.3, 0, 0), [accelerated, on_cpu])
    assert result.chosen is (accelerated if wins else on_cpu)
