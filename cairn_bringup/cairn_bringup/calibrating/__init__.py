"""`cairn calibrate`: a rig's lens, mount and timing, from a printed board. See docs/calibrating.md."""
