// Where the pixel's ray meets the disk. All is measured from the disk's centre, to keep float32 precise.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "frame.glsl"

layout(location = 0) flat in vec4 disk;  // column, row, depth, radius
layout(location = 1) flat in vec3 normal;
layout(location = 2) flat in int index;
layout(location = 0) out int nearest;

void main() {
    vec2 pixel = gl_FragCoord.xy - 0.5, off_px = pixel - disk.xy;
    vec3 ray = vec3((pixel - centre_px) / focal_px, 1), beside = vec3(disk.z * off_px / focal_px, 0);
    float slope = dot(normal, ray), deeper = -dot(normal, beside) / slope;
    vec3 hit = beside + deeper * ray;
    bool on_disk = slope != 0 && dot(hit, hit) <= disk.w * disk.w;
    if (!on_disk && dot(off_px, off_px) > MIN_RADIUS_PX * MIN_RADIUS_PX) discard;
    gl_FragDepth = (on_disk ? disk.z + deeper : disk.z) * DEPTH_PER_M;
    nearest = index;
}
