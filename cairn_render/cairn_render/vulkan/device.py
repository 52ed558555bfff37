"""A headless Vulkan 1.0 device with one queue, and its buffers and images."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import vulkan as vk

_GPUS = (
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
)
_WORK = vk.VK_QUEUE_GRAPHICS_BIT | vk.VK_QUEUE_COMPUTE_BIT
_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_MAPPED = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_COPIED = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
_GPU_PATIENCE_NS, _SOFTWARE_PATIENCE_NS = 10 * 10**9, 300 * 10**9
DEPTH_FORMAT = vk.VK_FORMAT_D32_SFLOAT
INDEX_FORMAT = vk.VK_FORMAT_R32_SINT


class Image(NamedTuple):
    handle: Any
    view: Any
    aspect: int


class Device:
    """A GPU if there is one. What is made on it is destroyed with the `owner` that it was made for."""

    def __init__(self, owner: ExitStack):
        about = vk.VkApplicationInfo(pApplicationName="cairn", apiVersion=vk.VK_API_VERSION_1_0)
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=about), None)
        owner.callback(vk.vkDestroyInstance, instance, None)
        physical, family = _best_queue(instance)
        properties = vk.vkGetPhysicalDeviceProperties(physical)
        self.name: str = properties.deviceName
        self.is_gpu = properties.deviceType in _GPUS
        self.busy = False
        memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
        self._memory_kinds = [memory.memoryTypes[i].propertyFlags for i in range(memory.memoryTypeCount)]

        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
        self.handle = vk.vkCreateDevice(physical, vk.VkDeviceCreateInfo(pQueueCreateInfos=[queue]), None)
        owner.callback(vk.vkDestroyDevice, self.handle, None)
        self._queue = vk.vkGetDeviceQueue(self.handle, family, 0)
        self._fence = self.make(owner, "Fence")
        self._pool = self.make(owner, "CommandPool", queueFamilyIndex=family)
        wanted = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        self._commands = vk.vkAllocateCommandBuffers(self.handle, wanted)[0]

    def make(self, owner: ExitStack, kind: str, **fields: Any) -> Any:
        """`vkCreate<kind>` with the fields of its create-info."""
        info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        return self.own(owner, kind, getattr(vk, f"vkCreate{kind}")(self.handle, info, None))

    def own(self, owner: ExitStack, kind: str, handle: Any) -> Any:
        owner.callback(getattr(vk, f"vkDestroy{kind}"), self.handle, handle, None)
        return handle

    def buffer(self, owner: ExitStack, size: int, usage: int) -> Any:
        """In the device's own memory."""
        handle = self.make(owner, "Buffer", size=size, usage=usage | _COPIED)
        needs = vk.vkGetBufferMemoryRequirements(self.handle, handle)
        vk.vkBindBufferMemory(self.handle, handle, self._allocate(owner, needs, 0, _LOCAL), 0)
        return handle

    def mapped_buffer(self, owner: ExitStack, size: int) -> tuple[Any, np.ndarray]:
        """To copy from and to, with its bytes. They are gone once the owner closes."""
        handle = self.make(owner, "Buffer", size=size, usage=_COPIED)
        needs = vk.vkGetBufferMemoryRequirements(self.handle, handle)
        memory = self._allocate(owner, needs, _MAPPED, vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
        vk.vkBindBufferMemory(self.handle, handle, memory, 0)
        return handle, np.frombuffer(vk.vkMapMemory(self.handle, memory, 0, size, 0), np.uint8)

    def attachment(self, owner: ExitStack, form: int, width: int, height: int) -> Image:
        usage, aspect = (
            (vk.VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT, vk.VK_IMAGE_ASPECT_DEPTH_BIT)
            if form == DEPTH_FORMAT
            else (vk.VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT, vk.VK_IMAGE_ASPECT_COLOR_BIT)
        )
        handle = self.make(
            owner,
            "Image",
            imageType=vk.VK_IMAGE_TYPE_2D,
            format=form,
            extent=vk.VkExtent3D(width, height, 1),
            mipLevels=1,
            arrayLayers=1,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            usage=usage | vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT,
        )
        needs = vk.vkGetImageMemoryRequirements(self.handle, handle)
        vk.vkBindImageMemory(self.handle, handle, self._allocate(owner, needs, 0, _LOCAL), 0)
        view = self.make(
            owner,
            "ImageView",
            image=handle,
            viewType=vk.VK_IMAGE_VIEW_TYPE_2D,
            format=form,
            subresourceRange=_whole(aspect),
        )
        return Image(handle, view, aspect)

    @contextmanager
    def running(self) -> Iterator[Any]:
        """A command buffer to record into. On leaving, it has run and the host sees what it wrote."""
        vk.vkResetCommandPool(self.handle, self._pool, 0)
        once = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)
        vk.vkBeginCommandBuffer(self._commands, once)
        barrier(self._commands)
        yield self._commands
        barrier(self._commands, vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT)
        vk.vkEndCommandBuffer(self._commands)
        vk.vkResetFences(self.handle, 1, [self._fence])
        vk.vkQueueSubmit(self._queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[self._commands])], self._fence)
        self.busy, patience_ns = True, _GPU_PATIENCE_NS if self.is_gpu else _SOFTWARE_PATIENCE_NS
        vk.vkWaitForFences(self.handle, 1, [self._fence], vk.VK_TRUE, patience_ns)
        self.busy = False

    def _allocate(self, owner: ExitStack, needs: Any, required: int, preferred: int) -> Any:
        fitting = [
            kind
            for kind, flags in enumerate(self._memory_kinds)
            if needs.memoryTypeBits >> kind & 1 and flags & required == required
        ]
        kind = max(fitting, key=lambda kind: self._memory_kinds[kind] & preferred)
        info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
        memory = vk.vkAllocateMemory(self.handle, info, None)
        owner.callback(vk.vkFreeMemory, self.handle, memory, None)
        return memory


def _whole(aspect: int) -> Any:
    return vk.VkImageSubresourceRange(aspectMask=aspect, levelCount=1, layerCount=1)


def barrier(
    commands: Any,
    stage: int = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
    access: int = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
    to_fill: Sequence[Image] = (),
) -> None:
    """All that follows waits for all before: each step of a frame needs the whole of the last one."""
    memory = vk.VkMemoryBarrier(srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT, dstAccessMask=access)
    images = [
        vk.VkImageMemoryBarrier(
            dstAccessMask=vk.VK_ACCESS_TRANSFER_WRITE_BIT,
            newLayout=vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL,
            srcQueueFamilyIndex=vk.VK_QUEUE_FAMILY_IGNORED,
            dstQueueFamilyIndex=vk.VK_QUEUE_FAMILY_IGNORED,
            image=image.handle,
            subresourceRange=_whole(image.aspect),
        )
        for image in to_fill
    ]
    everything = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
    vk.vkCmdPipelineBarrier(commands, everything, stage, 0, 1, [memory], 0, None, len(images), images or None)


def _best_queue(instance: Any) -> tuple[Any, int]:
    """The physical device, and its queue family."""

    def rank(physical: Any) -> int:
        kind = vk.vkGetPhysicalDeviceProperties(physical).deviceType
        return _GPUS.index(kind) if kind in _GPUS else len(_GPUS)

    for physical in sorted(vk.vkEnumeratePhysicalDevices(instance), key=rank):
        depth = vk.vkGetPhysicalDeviceFormatProperties(physical, DEPTH_FORMAT).optimalTilingFeatures
        if depth & vk.VK_FORMAT_FEATURE_DEPTH_STENCIL_ATTACHMENT_BIT:
            for family, queues in enumerate(vk.vkGetPhysicalDeviceQueueFamilyProperties(physical)):
                if queues.queueFlags & _WORK == _WORK:
                    return physical, family
    raise vk.VkErrorFeatureNotPresent
