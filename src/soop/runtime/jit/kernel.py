"""A function that Python calls: how each of its signatures is found in the cache, or compiled."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
from llvmlite import binding

from soop.runtime.jit.cache import KernelCache, ObjectCode
from soop.runtime.jit.compile_progress import compile_progress
from soop.runtime.jit.numba_compat import (
    BUILD_LEVEL,
    RUNNABLE_TARGET,
    TARGET,
    EntryDispatcher,
    Helper,
    compiling,
    load_numba_runtime,
    optimize,
    target_machine,
)
from soop.runtime.jit.wrapper import KERNEL_SYMBOL, LoadedKernel, load, wrapper_module

_NUMBA_SYMBOL = re.compile("numba|nrt_|npy_", re.IGNORECASE)


class Kernel(EntryDispatcher):
    """A compiled function that releases the GIL. Other compiled code can call it too, like a helper."""

    def __init__(self, function: Callable[..., Any], fastmath: set[str] | bool) -> None:
        super().__init__(function)
        self._fastmath, self._disk_cache = fastmath, KernelCache(function)

    @cached_property
    def helper(self) -> Helper:
        return Helper(self.py_func, is_inlined=False, fastmath=self._fastmath)

    def address(self, signature: tuple[Any, ...]) -> int:
        """Return the address of the code for these argument types."""
        self.compile(signature)
        return self.overloads[signature].address

    def load_signature(self, signature: tuple[Any, ...]) -> LoadedKernel:
        code = self._disk_cache.load(signature) or self._compile_and_save(signature)
        if code.numba_version:
            load_numba_runtime()
        return load(code.content, self.py_func.__name__, signature)

    def _compile_and_save(self, signature: tuple[Any, ...]) -> ObjectCode:
        with compile_progress(self.py_func.__module__), compiling(self, signature):
            self.helper.compile(signature)
            compiled = self.helper.overloads[signature]
            with compiled.target_context.push_code_library(compiled.library):
                wrapper = wrapper_module(compiled.target_context, compiled.signature)
            module = compiled.library.linked_module()
            module.get_function(compiled.fndesc.llvm_func_name).name = KERNEL_SYMBOL
            module.link_in(binding.parse_assembly(str(wrapper)))
            module = optimize(module)
            numba_version = numba.__version__ if any(map(_NUMBA_SYMBOL.search, _external_symbols(module))) else ""
            holds_addresses = any(value.name.startswith("numba.dynamic.globals") for value in module.global_variables)

            def emit(target: tuple[str, str]) -> ObjectCode:
                return ObjectCode(target_machine(*target).emit_object(module.clone()), numba_version)

            code = emit(RUNNABLE_TARGET)
            if not holds_addresses:  # They are valid only in this process.
                self._disk_cache.save(signature, code)
                if BUILD_LEVEL:
                    self._disk_cache.save_for_wheel(signature, code if TARGET == RUNNABLE_TARGET else emit(TARGET))
        return code


def _external_symbols(module: Any) -> list[str]:
    """Return the names that the module takes from the process. LLVM would end the process over a missing one."""
    declared = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    names = [name for name in declared if not name.startswith("llvm.")]
    if missing := [name for name in names if not binding.address_of_symbol(name)]:
        raise TypeError(f"compiled code calls {missing[0]}, which is not defined. Mutual recursion is not supported.")
    return names
