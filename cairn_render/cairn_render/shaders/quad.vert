// One instance for each disk: the rectangle round it.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "frame.glsl"

layout(location = 0) in vec4 disk;  // column, row, depth, radius
layout(location = 1) in vec3 normal;
layout(location = 2) in int index;
layout(location = 0) flat out vec4 its_disk;
layout(location = 1) flat out vec3 its_normal;
layout(location = 2) flat out int its_index;

const float SNAP_PX = 1.0 / 16;  // the coarsest grid that a device may round a corner to

void main() {
    vec2 side = 2 * vec2(gl_VertexIndex & 1, gl_VertexIndex >> 1) - 1;
    vec2 corner = disk.xy + 0.5 + side * (reach_px(disk) + SNAP_PX);  // Cairn's pixel centres lie on integers
    gl_Position = vec4(2 * clamp(corner / size, 0, 1) - 1, 0, 1);
    its_disk = disk;
    its_normal = normal;
    its_index = index;
}
