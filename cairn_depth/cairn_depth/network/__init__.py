"""The depth network: finding its weights and running them."""
