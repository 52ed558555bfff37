// What the two compute passes share. A work group takes one piece, and a lane every 64th of its surfels.

#include "frame.glsl"

const uint BLOCK = 1024, LANES = 64, PAGE_BLOCKS = 1024;
layout(local_size_x = LANES) in;

struct Piece {
    mat3x4 camera_from_surfels;  // its rows, so it multiplies from the right
    uint first, count;
};
struct Quad {
    vec4 disk;  // column, row, depth, radius
    vec3 normal;
    uint index;
};

// In each block, first every position with its radius, then every normal: a speck needs no normal.
layout(std430, set = 0, binding = 0) readonly buffer Surfels { vec4 surfels[]; };
layout(std430, set = 0, binding = 1) buffer Work {
    uint corners, drawn_quads, first_corner, first_quad;  // a VkDrawIndirectCommand
    uint quad_count;
    Piece pieces[PAGE_BLOCKS];
    uint contenders[];  // for each lane, a bit for each of its specks that was for a while the nearest
};
layout(std430, set = 0, binding = 2) writeonly buffer Quads { Quad quads[]; };
// The bits of the nearest speck's depth for each pixel, then that speck's index for each pixel.
layout(std430, set = 1, binding = 0) buffer Specks { uint specks[]; };

uint place_of(int turn) { return turn * LANES + gl_LocalInvocationID.x; }

// `precise`, since the second pass knows the winner by getting the very same depth again.
vec4 project(Piece piece, uint place) {
    vec4 surfel = surfels[2 * piece.first + place];
    precise vec3 centre = vec4(surfel.xyz, 1) * piece.camera_from_surfels;
    precise vec2 pixel = focal_px * centre.xy / centre.z + centre_px;
    return vec4(pixel, centre.z, surfel.w);
}

uint depth_bits(vec4 disk) { return floatBitsToUint(disk.z * DEPTH_PER_M); }

uint neighbour(uint pixel, int corner) { return pixel + (corner & 1) + (corner >> 1) * size.x; }

// A bit for each of the four pixels round a speck that it reaches, and where nothing known is nearer.
uint leads(vec4 disk, out uint pixel) {
    vec2 corner = clamp(floor(disk.xy), vec2(0), vec2(size - 2));
    pixel = min(uint(corner.y) * size.x + uint(corner.x), size.x * (size.y - 1) - 2);  // even for a NaN
    uint found = 0;
    for (int i = 0; i < 4; i++) {
        vec2 off = corner + vec2(i & 1, i >> 1) - disk.xy;
        uint nearest = specks[neighbour(pixel, i)];
        found |= (uint(dot(off, off) <= MIN_RADIUS_PX * MIN_RADIUS_PX) & uint(depth_bits(disk) <= nearest)) << i;
    }
    return found;
}
