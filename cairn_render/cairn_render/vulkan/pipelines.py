"""The shipped shaders as pipelines, and the descriptor sets that feed them."""

import struct
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import vulkan as vk

from cairn_render.vulkan.device import DEPTH_FORMAT, INDEX_FORMAT, Device

SHADERS = Path(__file__).parents[1] / "shaders"
STAGES = vk.VK_SHADER_STAGE_COMPUTE_BIT | vk.VK_SHADER_STAGE_VERTEX_BIT | vk.VK_SHADER_STAGE_FRAGMENT_BIT
FRAME = struct.Struct("<4f2i2fI")  # the push constants of frame.glsl
QUAD_BYTES = 32
_QUAD_FIELDS = {0: vk.VK_FORMAT_R32G32B32A32_SFLOAT, 16: vk.VK_FORMAT_R32G32B32_SFLOAT, 28: INDEX_FORMAT}
_STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
_BUFFERS_IN_SET = (3, 1)  # of a page, and of the target: Vulkan 1.0 promises four to a shader


class Pipelines:
    def __init__(self, device: Device, owner: ExitStack):
        self._device, self._owner = device, owner
        self._set_layouts = [self._set_layout(count) for count in _BUFFERS_IN_SET]
        constants = vk.VkPushConstantRange(stageFlags=STAGES, size=FRAME.size)
        self.layout = self._make(
            "PipelineLayout", pSetLayouts=self._set_layouts, pPushConstantRanges=[constants]
        )
        self.render_pass = self._render_pass()
        self.sift, self.name = self._compute("sift.comp"), self._compute("name.comp")
        self.quads = self._graphics("quad.vert", "quad.frag")

    def descriptor_set(self, owner: ExitStack, number: int, buffers: Sequence[Any]) -> Any:
        sizes = [vk.VkDescriptorPoolSize(type=_STORAGE, descriptorCount=len(buffers))]
        pool = self._device.make(owner, "DescriptorPool", maxSets=1, pPoolSizes=sizes)
        wanted = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[self._set_layouts[number]])
        made = vk.vkAllocateDescriptorSets(self._device.handle, wanted)[0]
        writes = [
            vk.VkWriteDescriptorSet(
                dstSet=made,
                dstBinding=binding,
                descriptorType=_STORAGE,
                pBufferInfo=[vk.VkDescriptorBufferInfo(buffer=buffer, range=2**64 - 1)],
            )
            for binding, buffer in enumerate(buffers)
        ]
        vk.vkUpdateDescriptorSets(self._device.handle, len(writes), writes, 0, None)
        return made

    def _make(self, kind: str, **fields: Any) -> Any:
        return self._device.make(self._owner, kind, **fields)

    def _set_layout(self, buffers: int) -> Any:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(binding, _STORAGE, descriptorCount=1, stageFlags=STAGES)
            for binding in range(buffers)
        ]
        return self._make("DescriptorSetLayout", pBindings=bindings)

    def _stage(self, stage: int, file: str) -> Any:
        code = (SHADERS / f"{file}.spv").read_bytes()
        module = self._make("ShaderModule", codeSize=len(code), pCode=code)
        return vk.VkPipelineShaderStageCreateInfo(stage=stage, module=module, pName="main")

    def _compute(self, file: str) -> Any:
        stage = self._stage(vk.VK_SHADER_STAGE_COMPUTE_BIT, file)
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self.layout)
        made = vk.vkCreateComputePipelines(self._device.handle, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        return self._device.own(self._owner, "Pipeline", made)

    def _render_pass(self) -> Any:
        """Its index and depth images are filled by a copy before it, and read by one after."""
        attachments = [
            vk.VkAttachmentDescription(
                format=form,
                samples=vk.VK_SAMPLE_COUNT_1_BIT,
                loadOp=vk.VK_ATTACHMENT_LOAD_OP_LOAD,
                storeOp=vk.VK_ATTACHMENT_STORE_OP_STORE,
                stencilLoadOp=vk.VK_ATTACHMENT_LOAD_OP_DONT_CARE,
                stencilStoreOp=vk.VK_ATTACHMENT_STORE_OP_DONT_CARE,
                initialLayout=vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL,
                finalLayout=vk.VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL,
            )
            for form in (DEPTH_FORMAT, INDEX_FORMAT)
        ]
        index = vk.VkAttachmentReference(1, vk.VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL)
        depth = vk.VkAttachmentReference(0, vk.VK_IMAGE_LAYOUT_DEPTH_STENCIL_ATTACHMENT_OPTIMAL)
        subpass = vk.VkSubpassDescription(pColorAttachments=[index], pDepthStencilAttachment=depth)
        any_stage = vk.VK_PIPELINE_STAGE_ALL_GRAPHICS_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        any_access = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
        outside, graphics = vk.VK_SUBPASS_EXTERNAL, vk.VK_PIPELINE_STAGE_ALL_GRAPHICS_BIT
        waits = [
            vk.VkSubpassDependency(outside, 0, any_stage, graphics, any_access, any_access),
            vk.VkSubpassDependency(0, outside, graphics, any_stage, any_access, any_access),
        ]
        return self._make("RenderPass", pAttachments=attachments, pSubpasses=[subpass], pDependencies=waits)

    def _graphics(self, vertex: str, fragment: str) -> Any:
        stages = [  # named, as the bindings keep a structure's strings alive only as long as it lives
            self._stage(vk.VK_SHADER_STAGE_VERTEX_BIT, vertex),
            self._stage(vk.VK_SHADER_STAGE_FRAGMENT_BIT, fragment),
        ]
        quad = vk.VkVertexInputBindingDescription(0, QUAD_BYTES, vk.VK_VERTEX_INPUT_RATE_INSTANCE)
        fields = [
            vk.VkVertexInputAttributeDescription(location, 0, form, offset)
            for location, (offset, form) in enumerate(_QUAD_FIELDS.items())
        ]
        red = vk.VkPipelineColorBlendAttachmentState(colorWriteMask=vk.VK_COLOR_COMPONENT_R_BIT)
        info = vk.VkGraphicsPipelineCreateInfo(
            pStages=stages,
            pVertexInputState=vk.VkPipelineVertexInputStateCreateInfo(
                pVertexBindingDescriptions=[quad], pVertexAttributeDescriptions=fields
            ),
            pInputAssemblyState=vk.VkPipelineInputAssemblyStateCreateInfo(
                topology=vk.VK_PRIMITIVE_TOPOLOGY_TRIANGLE_STRIP
            ),
            pViewportState=vk.VkPipelineViewportStateCreateInfo(viewportCount=1, scissorCount=1),
            pRasterizationState=vk.VkPipelineRasterizationStateCreateInfo(lineWidth=1.0),
            pMultisampleState=vk.VkPipelineMultisampleStateCreateInfo(
                rasterizationSamples=vk.VK_SAMPLE_COUNT_1_BIT
            ),
            pDepthStencilState=vk.VkPipelineDepthStencilStateCreateInfo(
                depthTestEnable=vk.VK_TRUE, depthWriteEnable=vk.VK_TRUE, depthCompareOp=vk.VK_COMPARE_OP_LESS
            ),
            pColorBlendState=vk.VkPipelineColorBlendStateCreateInfo(pAttachments=[red]),
            pDynamicState=vk.VkPipelineDynamicStateCreateInfo(
                pDynamicStates=[vk.VK_DYNAMIC_STATE_VIEWPORT, vk.VK_DYNAMIC_STATE_SCISSOR]
            ),
            layout=self.layout,
            renderPass=self.render_pass,
        )
        made = vk.vkCreateGraphicsPipelines(self._device.handle, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        return self._device.own(self._owner, "Pipeline", made)
