# The surfels that hang from one keyframe, in its camera's frame.
Key key
uint8[] surfels  # packed rows of cairn_core.records.SURFEL
