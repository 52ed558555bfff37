"""The Vulkan back end, on lavapipe where there is no GPU, and the choice between it and the CPU."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
import vulkan as vk

from cairn_core.camera import Pinhole
from cairn_core.errors import InputError
from cairn_render import choice
from cairn_render.backends import BackendError, CpuBackend
from cairn_render.vulkan import pipelines
from cairn_render.vulkan.backend import VulkanBackend
from surfel_scenes import ahead, scene_of, share_alike, wall

VIEW = Pinhole(640, 480, 520.0, 520.0, 319.5, 239.5)
SOURCES = sorted(path for path in pipelines.SHADERS.iterdir() if path.suffix in (".comp", ".vert", ".frag"))


def with_includes(source):
    yield (text := source.read_bytes())
    for line in text.decode().splitlines():
        if line.startswith("#include"):
            yield from with_includes(source.with_name(line.split('"')[1]))


def agreement(vulkan, arrays, poses, view=VIEW):
    on_cpu = scene_of(CpuBackend(), *arrays).draw(poses, view)
    assert on_cpu.covered.mean() > 0.3
    return share_alike(scene_of(vulkan, *arrays).draw(poses, view), on_cpu)


def test_the_shipped_spirv_was_compiled_from_the_shipped_glsl():
    assert sorted(path.with_suffix("") for path in pipelines.SHADERS.glob("*.spv")) == SOURCES != []
    for source in SOURCES:
        shipped = Path(f"{source}.spv").read_bytes()
        assert shipped[4:8] == b"\0\0\1\0"  # version 1.0
        assert all(text + b"\0" in shipped for text in with_includes(source)), "Run scripts/shaders."


def test_the_glsl_compiles_afresh_to_shaders_that_draw_the_same(vulkan, tmp_path, monkeypatch):
    subprocess.run([Path(__file__).parents[1] / "scripts/shaders", tmp_path], check=True)
    monkeypatch.setattr(pipelines, "SHADERS", tmp_path)
    with closing(VulkanBackend()) as fresh:
        pictures = [scene_of(b, wall(12, 4, 0.03, 60)).draw(ahead(14, 70), VIEW) for b in (vulkan, fresh)]
        np.testing.assert_array_equal(*(picture.depth_m() for picture in pictures))


def test_the_validation_layer_is_listening(vulkan, capfd):
    """Or the silence of the other tests would prove nothing."""
    with ExitStack() as owner:
        buffer = vulkan.device.buffer(owner, 16, 0)
        with vulkan.device.running() as commands:
            for value in (1, 2):
                vk.vkCmdFillBuffer(commands, buffer, 0, 16, value)
    assert "SYNC-HAZARD-WRITE" in capfd.readouterr().out


@pytest.mark.parametrize(("spacing_m", "distance_m"), [(0.02, 6), (0.02, 16), (0.2, 4)])
def test_it_agrees_with_the_cpu(vulkan, spacing_m, distance_m):
    """The first has more quads than a new page has room for."""
    assert agreement(vulkan, [wall(20, 10, spacing_m, 60)], ahead(distance_m, 25)) > 0.995


def test_it_agrees_across_pages(vulkan):
    poses = np.vstack([ahead(40 + 3 * number, 10, 7.0 * number - 25) for number in range(8)] + [ahead(9)])
    assert agreement(vulkan, [wall(8, 30, 0.042, 60)] * 8 + [wall(2, 2, 0.05, 60)], poses) > 0.995


def test_it_agrees_at_any_size(vulkan):
    for size in ((4500, 40), (33, 2100), (16, 16), (32, 1)):
        view = Pinhole(*size, 0.8 * max(size), 0.8 * max(size), size[0] / 2, size[1] / 2)
        assert agreement(vulkan, [wall(10, 10, 0.05, 60)], ahead(7, 10), view) > 0.99


def test_drawing_every_surfel_as_a_quad_gives_the_same_cover(vulkan):
    with closing(VulkanBackend(speck_radius_px=0)) as quads:
        one, other = (
            scene_of(b, wall(8, 6, 0.03)).draw(ahead(40, 30), VIEW, thinned=False) for b in (vulkan, quads)
        )
        assert (vulkan.quads_drawn, quads.quads_drawn) == (0, other.surfels_drawn)
        assert one.covered.sum() > 5000 and np.count_nonzero(one.covered != other.covered) < 3


def test_a_scene_moves_to_another_back_end(vulkan):
    scene = scene_of(CpuBackend(), wall(4, 3, 0.05, 60))
    before = scene.draw(ahead(4), VIEW)
    scene.move_to(vulkan)
    assert share_alike(scene.draw(ahead(4), VIEW), before) > 0.995


def test_a_failing_device_is_named(vulkan, monkeypatch):
    def lost(*_):
        raise vk.VkErrorDeviceLost

    monkeypatch.setattr(vk, "vkQueueSubmit", lost)
    with pytest.raises(BackendError, match="VkErrorDeviceLost"):
        scene_of(vulkan, wall(1, 1, 0.1)).draw(ahead(4), VIEW)


@pytest.mark.parametrize(
    ("wanted", "is_gpu", "vulkan_s", "says"),
    [
        ("auto", True, 9.0, "Drawing with Vulkan"),
        ("auto", False, 9.0, "Drawing with the CPU rasteriser. There is no GPU, and it beat Vulkan"),
        ("auto", False, 0.0, "Drawing with Vulkan"),
        ("vulkan", False, 9.0, "Drawing with Vulkan"),
        ("cpu", True, 0.0, "Drawing with the CPU rasteriser"),
    ],
)
def test_the_choice(vulkan, monkeypatch, wanted, is_gpu, vulkan_s, says):
    def timed(backend, plain=choice._try):
        return plain(backend)._replace(spent_s=vulkan_s if backend is vulkan else 0.001)

    vulkan.is_gpu = is_gpu
    monkeypatch.setattr(choice, "open_vulkan", lambda: vulkan)
    monkeypatch.setattr(choice, "_try", timed)
    backend, sentence = choice.choose_backend(wanted)
    assert sentence.startswith(says) and sentence.startswith(f"Drawing with {backend.name}")
    assert scene_of(backend, wall(1, 1, 0.1)).draw(ahead(4), VIEW).covered.any()


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (("vulkan.vkCmdDrawIndirect", lambda *_: None), "drew a test picture wrongly"),
        (("cairn_render.vulkan.backend._NO_INDEX", 2**30), "drew surfels that do not exist"),
    ],
)
def test_a_gpu_that_draws_wrongly_is_not_used(vulkan, monkeypatch, fault, says):
    vulkan.is_gpu = True
    monkeypatch.setattr(*fault)
    monkeypatch.setattr(choice, "open_vulkan", lambda: vulkan)
    backend, sentence = choice.choose_backend("auto")
    assert isinstance(backend, CpuBackend) and says in sentence


def test_a_board_with_no_driver_draws_on_the_cpu_and_says_why(tmp_path):
    program = "from cairn_render.choice import *; print(choose_backend('auto')[1]); choose_backend('vulkan')"
    bare = os.environ | {"VK_ICD_FILENAMES": str(tmp_path / "none.json")}
    done = subprocess.run([sys.executable, "-c", program], env=bare, capture_output=True, text=True)
    assert done.stdout.startswith("Drawing with the CPU rasteriser. No Vulkan driver")
    assert done.stderr.strip().endswith("set render.backend to cpu.")


def test_an_unknown_back_end_is_refused():
    with pytest.raises(InputError, match="auto, vulkan or cpu"):
        choice.choose_backend("opengl")
