"""Two changes to how Numba drives LLVM.

Numba optimises every function and makes machine code of it, then does both again inside each caller, so
a deep call chain compiles in quadratic time. Here helpers stay as plain IR until a kernel links them.

A package may also declare `KERNEL_LOOPS_ARE_SHORT`. LLVM then leaves its loops rolled: an unrolled loop
that runs three times costs more in mispredicted branches than it saves.
"""

import sys
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


def package_setting(module_name: str, name: str, default: Any) -> Any:
    """A constant from the `__init__.py` beside a module."""
    return getattr(sys.modules[module_name.rpartition(".")[0] or module_name], name, default)


class _KernelLibrary(JITCodeLibrary):
    has_short_loops = False

    def add_llvm_module(self, module: Any) -> None:
        for function in module.functions if self.has_short_loops else ():
            if not function.is_declaration:
                function.add_function_attribute("optsize")
        super().add_llvm_module(module)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):
    library_class = _KernelLibrary

    def define_pipelines(self) -> Any:
        function = self.state.func_id
        self.state.library = library = self.library_class(self.state.targetctx.codegen(), function.func_qualname)
        library.has_short_loops = package_setting(function.modname, "KERNEL_LOOPS_ARE_SHORT", False)
        library.enable_object_caching()
        return super().define_pipelines()


class HelperCompiler(KernelCompiler):
    library_class = _HelperLibrary

    def define_pipelines(self) -> Any:
        self.state.flags.no_compile = True
        return super().define_pipelines()
