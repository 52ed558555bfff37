"""Compiled kernels on disk, through power cuts and upgrades."""

import os
import subprocess
import sys

KERNEL = """
from cairn_core.jit import kernel
import glob, os

def twice(x):
    return 2 * x

def cache_hits():
    compiled = kernel(twice)
    assert compiled(21) == 42
    return sum(compiled.stats.cache_hits.values())

assert (cache_hits(), cache_hits()) == (0, 1)
for ending in ("nbi", "nbc"):
    (path,) = glob.glob(f"cache/*/*.{ending}")
    size = os.path.getsize(path)
    for lengths in ([0], [size // 2], [0, size]):
        for length in lengths:
            os.truncate(path, length)
        assert (cache_hits(), cache_hits()) == (0, 1), (ending, lengths)
"""


CALLER = """
from cairn_core.jit import kernel
from callee import shifted
from constants import GAIN

@kernel
def answer():
    return GAIN * shifted(10)

print(answer(), sum(answer.stats.cache_hits.values()))
"""
CALLEE = "from cairn_core.jit import kernel\n@kernel\ndef shifted(x):\n    return x + {}\n"


def run(folder, **sources):
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source)
    environment = os.environ | {"NUMBA_CACHE_DIR": "cache"}
    return subprocess.check_output([sys.executable, "-B", "main.py"], cwd=folder, env=environment, text=True)


def test_a_truncated_kernel_cache_is_compiled_again_and_mended(tmp_path):
    run(tmp_path, main=KERNEL)


def test_a_kernel_is_compiled_again_only_when_what_it_takes_from_other_files_changes(tmp_path):
    assert run(tmp_path, main=CALLER, callee=CALLEE.format(1), constants="GAIN = 2") == "22 0\n"
    assert run(tmp_path, constants="GAIN = 2  # the same") == "22 1\n"
    assert run(tmp_path, constants="GAIN = 3") == "33 0\n"
    assert run(tmp_path, callee=CALLEE.format(2)) == "36 0\n"
