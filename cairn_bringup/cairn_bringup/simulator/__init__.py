"""A simulated flight along a facade, with exact truth. See bench/README.md."""
