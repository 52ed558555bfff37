# Names a keyframe, and whatever hangs from it.
int64 scan      # the stamp of the scan's first frame, in nanoseconds
int32 segment   # a stretch of unbroken tracking; poses of different segments cannot be compared
int32 keyframe  # counts from 0 through the whole scan, with no gaps
