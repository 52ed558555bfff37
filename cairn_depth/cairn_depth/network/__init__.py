"""The depth network: finding its weights and running them."""

import os

# Both libraries report home unless told not to, and read this as they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_XET", "1")  # plain HTTP, with no native threads for an exit to wait on
os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # Cairn itself says what went wrong, once
