"""What a frame is drawn from, and into. The layouts are those of shaders/page.glsl."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import vulkan as vk

from cairn_render.detail import BLOCK
from cairn_render.raster import PIECE
from cairn_render.vulkan.device import DEPTH_FORMAT, INDEX_FORMAT, Device
from cairn_render.vulkan.pipelines import QUAD_BYTES, Pipelines

PAGE_BLOCKS = 1024  # a shader is sure to reach only 128 MB of a buffer, and Vulkan updates 64 kB inline
BLOCK_BYTES = BLOCK * 2 * 16
WORK_HEADER = np.array([4, 0, 0, 0, 0, 0, 0, 0], np.uint32)  # the draw, the count of quads, and padding
QUAD_COUNT_BYTE = 16
_LANES = 64
_FIRST_QUADS = 2**16
_STORAGE = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT


class Page:
    """A million surfels, and room for the work on them."""

    def __init__(self, device: Device, pipelines: Pipelines, owner: ExitStack):
        self._device, self._pipelines = device, pipelines
        self.surfels = device.buffer(owner, PAGE_BLOCKS * BLOCK_BYTES, _STORAGE)
        work_bytes = WORK_HEADER.nbytes + PAGE_BLOCKS * (PIECE.itemsize + 4 * _LANES)
        self.work = device.buffer(owner, work_bytes, _STORAGE | vk.VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT)
        self.readback, self._read = device.mapped_buffer(owner, 4)
        self._list_owner = owner.enter_context(ExitStack())
        self._make_list(_FIRST_QUADS)

    @property
    def quad_count(self) -> int:
        """Of the frame that was just drawn."""
        return int(self._read.view(np.uint32)[0])

    def make_room(self) -> bool:
        """Whether that was more than the list could hold."""
        if overflowed := (count := self.quad_count) > self._room:
            self._list_owner.close()
            self._make_list(1 << (count - 1).bit_length())
        return overflowed

    def _make_list(self, room: int) -> None:
        usage = _STORAGE | vk.VK_BUFFER_USAGE_VERTEX_BUFFER_BIT
        self._room, self.quads = room, self._device.buffer(self._list_owner, room * QUAD_BYTES, usage)
        self.set = self._pipelines.descriptor_set(self._list_owner, 0, [self.surfels, self.work, self.quads])


class Target:
    """Depth and index: as a buffer for the specks, as attachments for the quads, and as the host's copy."""

    def __init__(self, device: Device, pipelines: Pipelines, owner: ExitStack, width: int, height: int):
        self.size, self.image_bytes = (width, height), 4 * width * height
        self.specks = device.buffer(owner, 2 * self.image_bytes, _STORAGE)
        self.set = pipelines.descriptor_set(owner, 1, [self.specks])
        self.images = [device.attachment(owner, form, width, height) for form in (DEPTH_FORMAT, INDEX_FORMAT)]
        self.framebuffer = device.make(
            owner,
            "Framebuffer",
            renderPass=pipelines.render_pass,
            pAttachments=[image.view for image in self.images],
            width=width,
            height=height,
            layers=1,
        )
        self.readback, read = device.mapped_buffer(owner, 2 * self.image_bytes)
        depth_bits, self.index = read.view(np.int32).reshape(2, height, width)
        self.depth = depth_bits.view(np.float32)
        self.regions: list[Any] = [
            vk.VkBufferImageCopy(
                bufferOffset=place * self.image_bytes,
                imageSubresource=vk.VkImageSubresourceLayers(aspectMask=image.aspect, layerCount=1),
                imageExtent=vk.VkExtent3D(width, height, 1),
            )
            for place, image in enumerate(self.images)
        ]
