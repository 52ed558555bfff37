"""`cairn doctor`: what would spoil a flight, found before it or in its recording. See docs/calibrating.md."""
