"""Blocks of surfels kept on a Vulkan device, and the commands that draw pieces of them."""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import vulkan as vk

from cairn_core.camera import Pinhole
from cairn_render.backends import BackendError
from cairn_render.detail import BLOCK
from cairn_render.raster import SPECK_RADIUS_PX
from cairn_render.vulkan.device import Device, barrier
from cairn_render.vulkan.pipelines import FRAME, STAGES, Pipelines
from cairn_render.vulkan.resources import BLOCK_BYTES, PAGE_BLOCKS, QUAD_COUNT_BYTE, WORK_HEADER, Page, Target

_PAGE = PAGE_BLOCKS * BLOCK
_STAGED_BLOCKS = 128
_LARGEST_PX = 2048  # a side that every device can draw; larger pictures are drawn in parts
_M_PER_DEPTH = np.float32(2**20)
_FARTHEST = int.from_bytes(struct.pack("<f", 1.0), "little")
_NO_INDEX = 2**32 - 1
_COMPUTE, _GRAPHICS = vk.VK_PIPELINE_BIND_POINT_COMPUTE, vk.VK_PIPELINE_BIND_POINT_GRAPHICS


class _Job(NamedTuple):
    page: Page
    pieces: np.ndarray  # counted from the page's start
    constants: bytes


class VulkanBackend:
    def __init__(self, speck_radius_px: float = SPECK_RADIUS_PX):
        """With a radius of 0, every surfel is drawn as a quad."""
        self._speck_radius_px = speck_radius_px
        self.quads_drawn = 0
        self._pages: dict[int, Page] = {}
        self._target: Target | None = None
        with _explained(), ExitStack() as owner:
            self.device = Device(owner)
            self._pipelines = Pipelines(self.device, owner)
            self._staging, staged = self.device.mapped_buffer(owner, _STAGED_BLOCKS * BLOCK_BYTES)
            self._staged = staged.view(np.float32).reshape(_STAGED_BLOCKS, 2, BLOCK, 4)
            self._target_owner = owner.enter_context(ExitStack())
            self._owner = owner.pop_all()
        self.name, self.is_gpu = f"Vulkan on {self.device.name}", self.device.is_gpu

    def upload(self, surfels: np.ndarray, blocks: np.ndarray) -> None:
        for first in range(0, len(blocks), _STAGED_BLOCKS):
            with _explained(), self.device.running() as commands:
                for place, block in enumerate(blocks[first : first + _STAGED_BLOCKS].tolist()):
                    (centres, normals), own = self._staged[place], surfels[block]
                    centres[:, :3], centres[:, 3] = own["position_m"], own["radius_m"]
                    normals[:, :3] = own["normal"]
                    number, within = divmod(block, PAGE_BLOCKS)
                    if number not in self._pages:
                        self._pages[number] = Page(self.device, self._pipelines, self._owner)
                    region = vk.VkBufferCopy(place * BLOCK_BYTES, within * BLOCK_BYTES, BLOCK_BYTES)
                    vk.vkCmdCopyBuffer(commands, self._staging, self._pages[number].surfels, 1, [region])

    def draw(self, surfels: np.ndarray, pieces: np.ndarray, view: Pinhole) -> tuple[np.ndarray, np.ndarray]:
        shape = view.height, view.width
        index, depth_m = np.empty(shape, np.int32), np.empty(shape, np.float32)
        width, height = np.clip([view.width, view.height], 2, _LARGEST_PX).tolist()
        with _explained():
            target = self._target_of(width, height)
            for top, left in product(range(0, view.height, height), range(0, view.width, width)):
                lens = view.fx, view.fy, view.cx - left, view.cy - top
                frame = *lens, width, height, self._speck_radius_px, view.width
                self._draw_frame(list(self._jobs(pieces, frame)), target)
                part = np.s_[top : top + height, left : left + width]
                within = np.s_[: view.height - top, : view.width - left]
                index[part], depth_m[part] = target.index[within], target.depth[within] * _M_PER_DEPTH
        if index.min() < -1 or index.max() >= surfels.size:  # kernels use it unchecked
            raise BackendError(f"{self.name} drew surfels that do not exist.")
        return index, depth_m

    def close(self) -> None:
        if not self.device.busy:  # what a hung device still uses must not be destroyed
            self._owner.close()

    def _target_of(self, width: int, height: int) -> Target:
        if self._target is None or self._target.size != (width, height):
            self._target = None
            self._target_owner.close()
            self._target = Target(self.device, self._pipelines, self._target_owner, width, height)
        return self._target

    def _jobs(self, pieces: np.ndarray, frame: tuple) -> Iterator[_Job]:
        for number, page in self._pages.items():
            if len(own := pieces[pieces["first"] // _PAGE == number]):
                own["first"] -= number * _PAGE
                yield _Job(page, own, FRAME.pack(*frame, number * _PAGE))

    def _draw_frame(self, jobs: list[_Job], target: Target) -> None:
        with self.device.running() as commands:
            self._record_specks(commands, jobs, target)
            self._record_quads(commands, jobs, target)
        self.quads_drawn = sum(job.page.quad_count for job in jobs)
        if sum(job.page.make_room() for job in jobs):
            self._draw_frame(jobs, target)

    def _record_specks(self, commands: Any, jobs: list[_Job], target: Target) -> None:
        for page, pieces, _ in jobs:
            for offset, data in ((0, WORK_HEADER), (WORK_HEADER.nbytes, pieces)):
                vk.vkCmdUpdateBuffer(commands, page.work, offset, data.nbytes, vk.ffi.from_buffer(data))
        for place, empty in enumerate((_FARTHEST, _NO_INDEX)):
            vk.vkCmdFillBuffer(commands, target.specks, place * target.image_bytes, target.image_bytes, empty)
        for pipeline in (self._pipelines.sift, self._pipelines.name):
            barrier(commands)
            for job in self._bound(commands, _COMPUTE, pipeline, jobs, target):
                vk.vkCmdDispatch(commands, len(job.pieces), 1, 1)

    def _record_quads(self, commands: Any, jobs: list[_Job], target: Target) -> None:
        """They are drawn over the specks, under the depth test."""
        barrier(commands, to_fill=target.images)
        for image, region in zip(target.images, target.regions, strict=True):
            layout = vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL
            vk.vkCmdCopyBufferToImage(commands, target.specks, image.handle, layout, 1, [region])
        area = vk.VkRect2D(extent=vk.VkExtent2D(*target.size))
        begin = vk.VkRenderPassBeginInfo(
            renderPass=self._pipelines.render_pass, framebuffer=target.framebuffer, renderArea=area
        )
        vk.vkCmdBeginRenderPass(commands, begin, vk.VK_SUBPASS_CONTENTS_INLINE)
        vk.vkCmdSetViewport(commands, 0, 1, [vk.VkViewport(0, 0, *target.size, 0, 1)])
        vk.vkCmdSetScissor(commands, 0, 1, [area])
        for job in self._bound(commands, _GRAPHICS, self._pipelines.quads, jobs, target):
            vk.vkCmdBindVertexBuffers(commands, 0, 1, [job.page.quads], [0])
            vk.vkCmdDrawIndirect(commands, job.page.work, 0, 1, 0)
        vk.vkCmdEndRenderPass(commands)
        for image, region in zip(target.images, target.regions, strict=True):
            layout = vk.VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL
            vk.vkCmdCopyImageToBuffer(commands, image.handle, layout, target.readback, 1, [region])
        for page, _, _ in jobs:
            vk.vkCmdCopyBuffer(
                commands, page.work, page.readback, 1, [vk.VkBufferCopy(QUAD_COUNT_BYTE, 0, 4)]
            )

    def _bound(
        self, commands: Any, point: int, pipeline: Any, jobs: list[_Job], target: Target
    ) -> Iterator[_Job]:
        layout = self._pipelines.layout
        vk.vkCmdBindPipeline(commands, point, pipeline)
        for job in jobs:
            vk.vkCmdBindDescriptorSets(commands, point, layout, 0, 2, [job.page.set, target.set], 0, None)
            vk.vkCmdPushConstants(commands, layout, STAGES, 0, FRAME.size, vk.ffi.from_buffer(job.constants))
            yield job


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (
        vk.VkErrorIncompatibleDriver,
        vk.VkErrorInitializationFailed,
        vk.VkErrorFeatureNotPresent,
    ) as error:
        raise BackendError("No Vulkan driver here has a device that can draw.") from error
    except (vk.VkError, vk.VkException) as error:
        raise BackendError(f"The Vulkan device failed with {type(error).__name__}.") from error
    except KeyError as error:  # the bindings have no name for every result
        raise BackendError(f"The Vulkan device failed with the result {error}.") from error
