"""Every use of Numba's private API and every difference between its versions, so that a new one means checking here.

It changes how Numba drives LLVM in two ways.

- Numba optimises every function and generates its machine code, and then does both again inside each caller, so a
  deep call chain compiles in quadratic time. Here a helper stays as plain IR until an entry point links it.
- LLVM leaves the loops of a package rolled if that package sets ``KERNEL_LOOPS_ARE_SHORT``. An unrolled loop that
  runs three times costs more in mispredicted branches than it saves.
"""

import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numba
from llvmlite.binding import llvm_version_info
from numba.core import cgutils, config, event, types
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.serialize import dumps
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr

__all__ = [
    "HAS_AVX512",
    "HAS_VECTOR_COMPRESS",
    "AbstractTemplate",
    "AttributeTemplate",
    "Helper",
    "NullCache",
    "cgutils",
    "compiler_settings",
    "deserialize",
    "entry_point",
    "event",
    "infer_getattr",
    "lower_getattr_generic",
    "lower_setattr_generic",
    "machine_code_address",
    "package_setting",
    "serialize",
]

HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
HAS_VECTOR_COMPRESS = llvm_version_info[0] >= 19  # Numba 0.61 has LLVM 15

_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "fastmath": False}


def package_setting(module_name: str, name: str, default: Any) -> Any:
    """Return a constant from the ``__init__.py`` beside a module."""
    return getattr(sys.modules.get(module_name.rpartition(".")[0] or module_name), name, default)


class _EntryLibrary(JITCodeLibrary):
    has_short_loops = False

    def add_ir_module(self, module: Any) -> None:
        if self.has_short_loops:
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("optsize")
        super().add_ir_module(module)


class _HelperLibrary(_EntryLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _EntryCompiler(Compiler):
    library_class = _EntryLibrary

    def define_pipelines(self) -> Any:
        function = self.state.func_id
        self.state.library = library = self.library_class(self.state.targetctx.codegen(), function.func_qualname)
        library.has_short_loops = package_setting(function.modname, "KERNEL_LOOPS_ARE_SHORT", False)
        library.enable_object_caching()
        return super().define_pipelines()


class _HelperCompiler(_EntryCompiler):
    library_class = _HelperLibrary

    def define_pipelines(self) -> Any:
        self.state.flags.no_compile = True
        return super().define_pipelines()


def entry_point(function: Callable[..., Any], cache: Any, fastmath: set[str] | bool) -> Any:
    """Return a dispatcher that Python can call. It releases the GIL, and asks `cache` before it compiles."""
    options = {"nogil": True, "forceinline": False, "fastmath": fastmath}
    dispatcher = CPUDispatcher(function, targetoptions=_OPTIONS | options, pipeline_class=_EntryCompiler)
    dispatcher._cache = cache
    return dispatcher


class Helper(CPUDispatcher):
    """A function that is compiled into its callers, and that runs as plain Python when Python calls it."""

    def __init__(self, function: Any, *, is_inlined: bool) -> None:
        options = {"no_cpython_wrapper": True, "forceinline": is_inlined}
        super().__init__(function, targetoptions=_OPTIONS | options, pipeline_class=_HelperCompiler)

    def add_overload(self, compiled: Any) -> None:
        # Callers look a function up by its entry point. A helper has no machine code, so any token serves.
        compiled = self.overloads[tuple(compiled.signature.args)] = compiled._replace(entry_point=object())
        self.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.py_func(*args, **keywords)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        # Numba would compile a copy for each constant that a caller passes.
        plain = {name: types.unliteral(value) for name, value in keywords.items()}
        return super().get_call_template(tuple(map(types.unliteral, args)), plain)

    def forget_compilations(self) -> None:
        with global_compiler_lock:
            self.overloads.clear()


def compiler_settings(codegen: Any) -> tuple[Any, ...]:
    """Return everything besides the source that decides the machine code: the processor, versions and options."""
    options = (config.BOUNDSCHECK, str(config.OPT), config.LOOP_VECTORIZE, config.SLP_VECTORIZE)
    return codegen.magic_tuple(), sys.version, numba.__version__, options


def serialize(compiled: Any) -> bytes:
    return dumps(compiled._reduce())


def deserialize(context: Any, payload: bytes) -> Any:
    return CompileResult._rebuild(context, *pickle.loads(payload))


def machine_code_address(dispatcher: Any, signature: tuple[Any, ...]) -> int:
    """Compile an entry point for these argument types, and return the address of its code."""
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


if hasattr(os, "register_at_fork"):
    # A child that is forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock.release,
    )
