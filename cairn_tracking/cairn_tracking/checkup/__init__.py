"""Holding a rig against its calibration, in flight and for the doctor."""
