"""A program that tries the render node's choice of back end, and prints a level and a sentence."""

import sys

from cairn_core.errors import InputError
from cairn_render.choice import choose_backend

if __name__ == "__main__":
    try:
        backend, sentence = choose_backend(sys.argv[1])
    except InputError as error:
        print("PROBLEM", error)  # the render node refuses it too, and that ends the launch
    else:
        backend.close()
        print(
            f"OK {sentence}"
            if backend.is_gpu
            else f"NOTE {sentence} A GPU's Vulkan driver would spare the CPU."
        )
