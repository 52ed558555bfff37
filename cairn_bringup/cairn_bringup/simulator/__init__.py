"""A simulated flight along a facade, with exact truth. See docs/simulator.md."""
