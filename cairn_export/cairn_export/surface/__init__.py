"""The mesh and the elevations. See docs/surface.md."""
