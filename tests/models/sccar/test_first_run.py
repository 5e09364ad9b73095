import os
import subprocess
import sys

PROGRAM = """
from threading import Event
import numpy as np
from lulc_explorer.legend import NLCD, UNKNOWN
from lulc_explorer.models import Problem, load_model

classes = np.random.default_rng(0).integers(4, size=(10, 10), dtype=np.uint8).repeat(3, 0).repeat(3, 1)
fill = np.pad(np.ones((8, 8), bool), 11)
classes[fill] = UNKNOWN
problem = Problem(classes, fill, NLCD.only([11, 22, 41, 82]), np.ones(4, bool), 30.0, 8)
print([batch.members[:, fill].tolist() for batch in load_model("sccar").sample(problem, 0, 1.0, Event())])
"""


def test_the_run_that_compiles_draws_what_later_ones_do(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment) for _ in "ab")
    assert first == second
