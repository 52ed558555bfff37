# What changed since the revision before.
Key newest  # the last keyframe that was fused
int64 revision  # counts up by one; after a gap, as when fusion was restarted, ask get_submaps
Submap[] changed
int32[] removed  # the keyframes that they hung from
int64 samples  # depth samples fused in the whole scan so far
