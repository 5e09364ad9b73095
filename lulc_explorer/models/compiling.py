"""Two amendments to numba, for models whose kernels call one another across files.

Both reach into private names. If a later numba drops those, they have no effect, and a test fails.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_NEVER_COMPILED = ("config", "gpu", "model", "warp")


def cached(jit: Callable[..., Any], folder: Path) -> Callable[[Callable], Any]:
    """The decorator `jit`, with a cache that lapses when any source in `folder` changes.

    numba watches only a kernel's own file, and would go on running the old code of what it calls.
    """
    sources = sorted(path for path in folder.rglob("*.py") if path.stem not in _NEVER_COMPILED)
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

    def decorate(function: Callable) -> Any:
        kernel = jit(function)
        with suppress(AttributeError):  # the version is compared before any outdated type is unpickled
            kernel._cache._cache_file._version += digest
        return kernel

    return decorate


class InnerCompiler(Compiler):
    """A `pipeline_class` for functions that only compiled code calls.

    numba optimises a function and makes machine code of it again at every level of the calls that lead to it.
    This leaves both to the outermost, which halves the time to compile.
    """

    def compile_extra(self, function: Callable) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _LinkedOnly(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._shared_module = self._get_module_for_linking().clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
