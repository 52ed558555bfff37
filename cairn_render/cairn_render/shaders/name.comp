// The second pass: the speck whose depth a pixel holds leaves its index there. With 64-bit atomics, which a
// Pi 5 lacks, the first pass could have written both.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "page.glsl"

void main() {
    Piece piece = pieces[gl_WorkGroupID.x];
    for (uint left = contenders[gl_GlobalInvocationID.x]; left != 0; left &= left - 1) {
        uint place = place_of(findLSB(left)), pixel;
        for (uint won = leads(project(piece, place), pixel); won != 0; won &= won - 1) {
            atomicMin(specks[size.x * size.y + neighbour(pixel, findLSB(won))], first_index + piece.first + place);
        }
    }
    // The draw that follows must not read past the list.
    if (gl_GlobalInvocationID.x == 0) drawn_quads = min(quad_count, quads.length());
}
