# What one keyframe's camera measured. Every keyframe gives one, in order.
# Some also give one that is inferred, at any time and in any order.
# The images are row-major, and empty if nothing was measured.
Key key
builtin_interfaces/Time stamp
Pinhole view
float32[] depth_m  # along z; 0 where unknown
float32[] sigma_m
uint8[] rgb
bool inferred  # by the network, with no parallax to vouch for it
bool sensed  # by a depth camera, which needs no second view to vouch for it
