// What every shader knows of the frame. The rules and their constants are raster.py's.

layout(push_constant) uniform Frame {
    vec2 focal_px, centre_px;
    ivec2 size;
    float speck_radius_px;
    float widest_radius_px;
    uint first_index;  // of the page that is being drawn
};

const float MIN_RADIUS_PX = sqrt(log(2.0));
const float NEAR_M = 0.05;
const float DEPTH_PER_M = exp2(-20.0);  // a power of two, so depth goes into 0..1 and back unrounded

// Half the sides of a rectangle round a disk, which is given as column, row, depth and radius.
vec2 reach_px(vec4 disk) {
    vec2 ray = (disk.xy - centre_px) / focal_px;
    return max(focal_px * disk.w / (disk.z - disk.w) * sqrt(1 + ray * ray), MIN_RADIUS_PX);
}
