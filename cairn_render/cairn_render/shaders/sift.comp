// The first pass. Specks leave their depth in the pixels that they reach; wider disks are listed as quads.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "page.glsl"

bool fits_screen(vec4 disk) {
    vec2 reach = reach_px(disk);
    bool reaches = all(greaterThan(disk.xy, -reach)) && all(lessThan(disk.xy, size + reach));
    return reaches && focal_px.x * disk.w <= widest_radius_px * disk.z;
}

void main() {
    Piece piece = pieces[gl_WorkGroupID.x];
    uint contending = 0, wide = 0, pixel;
    for (int turn = 0; place_of(turn) < piece.count; turn++) {
        vec4 disk = project(piece, place_of(turn));
        bool ahead = disk.z - disk.w > NEAR_M, speck = focal_px.x * disk.w <= speck_radius_px * disk.z;
        uint led = leads(disk, pixel) * uint(ahead && speck);
        contending |= uint(led != 0) << turn;
        wide |= uint(ahead && !speck) << turn;
        for (; led != 0; led &= led - 1) atomicMin(specks[neighbour(pixel, findLSB(led))], depth_bits(disk));
    }
    contenders[gl_GlobalInvocationID.x] = contending;

    for (; wide != 0; wide &= wide - 1) {
        uint place = place_of(findLSB(wide));
        vec4 disk = project(piece, place);
        if (!fits_screen(disk)) continue;
        uint quad = atomicAdd(quad_count, 1);
        vec3 normal = vec4(surfels[2 * piece.first + BLOCK + place].xyz, 0) * piece.camera_from_surfels;
        // Quads past the end are only counted: the host then makes room and draws again.
        if (quad < quads.length()) quads[quad] = Quad(disk, normal, first_index + piece.first + place);
    }
}
