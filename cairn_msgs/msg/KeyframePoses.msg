# The whole table; row i is keyframe i. A higher revision replaces a lower one.
Key newest  # the last row's
int64 revision  # its upper 32 bits change when tracking begins again from the stored rows, which may be fewer
int32[] segments
float64[] map_from_camera  # x y z qx qy qz qw for each row
bool closed  # no keyframe follows for now, so nothing should be held back for one
