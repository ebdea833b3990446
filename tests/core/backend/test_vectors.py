import os
import subprocess
import sys

CONVERSION = """
import numba, numpy as np
from stages.core.backend.vector_cpu import floats, load, store

@numba.njit
def convert(whole, doubles):
    for first in range(0, len(whole), 8):
        store(doubles, first, floats(load(whole, first)))

rng = np.random.default_rng(0)
whole = rng.integers(-(2**63), 2**63, 8000) >> rng.integers(64, size=8000)
whole[:6] = 0, -1, -(2**63), 2**63 - 1, 2**53 + 1, -(2**53) - 3
convert(whole, doubles := np.empty(len(whole)))
assert doubles.tobytes() == whole.astype(np.float64).tobytes()
"""


def test_integers_round_to_the_nearest_double_on_a_cpu_with_no_instruction_for_it():
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", CONVERSION], env=os.environ | target | path, check=True)
