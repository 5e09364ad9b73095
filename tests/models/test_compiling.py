import subprocess
import sys

import numba

from lulc_explorer.models.compiling import InnerCompiler

OUTER = """
from pathlib import Path
import numba
from inner import step
from lulc_explorer.models.compiling import cached

@cached(numba.njit(cache=True), Path(__file__).parent)
def outer():
    return step()

print(outer(), sum(outer.stats.cache_hits.values()))
"""


def test_a_cached_kernel_follows_an_edit_to_what_it_calls(tmp_path):
    def run(step):
        (tmp_path / "inner.py").write_text(f"import numba\nstep = numba.njit(lambda: {step})")
        return subprocess.check_output([sys.executable, "-B", tmp_path / "outer.py"], text=True).split()

    (tmp_path / "outer.py").write_text(OUTER)
    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_an_inner_function_gets_machine_code_only_within_its_caller():
    inner = numba.njit(pipeline_class=InnerCompiler, no_cpython_wrapper=True, no_cfunc_wrapper=True)(
        lambda value: 3 * value
    )
    assert numba.njit(lambda value: inner(value) + 1)(2) == 7
    (compiled,) = inner.overloads.values()
    assert not compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name)
