"""Every use of Numba's private API and every difference between its versions, so that a new one means checking here.

Numba turns each function into LLVM IR, and soop takes it from there. That differs from ``numba.njit`` in these ways.

- Numba optimises every function and generates its machine code, and then does both again inside each caller, so a
  deep call chain compiles in quadratic time. Here a helper stays as plain IR until a kernel links it.
- soop's own functions skip the passes for features that they do not use, and each operator is typed once for each
  combination of operand types.
- The code is for a processor level (see `levels`). Other users of Numba in the process are not affected.
- LLVM leaves the loops of a package rolled if that package sets ``KERNEL_LOOPS_ARE_SHORT``. An unrolled loop that
  runs three times costs more in mispredicted branches than it saves.
"""

import copy
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType
from typing import Any

from llvmlite import binding
from numba.core import cgutils, config, event, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr

from soop.runtime.jit.levels import LEVELS, LLVM_VERSION, best_level, loadable_levels

__all__ = [
    "BUILD_LEVEL",
    "COMPILER_OPTIONS",
    "HAS_AVX512",
    "HAS_VECTOR_COMPRESS",
    "HOST",
    "LOADABLE_LEVELS",
    "RUNNABLE_TARGET",
    "TARGET",
    "AbstractTemplate",
    "AttributeTemplate",
    "EntryDispatcher",
    "Helper",
    "cgutils",
    "compiling",
    "event",
    "infer_getattr",
    "load_numba_runtime",
    "lower_getattr_generic",
    "lower_setattr_generic",
    "optimize",
    "package_setting",
    "target_machine",
]

_codegen = cpu_target.target_context.codegen()

# A target is a processor's name and its features. Numba's settings, such as NUMBA_CPU_NAME, apply to the host's.
HOST: tuple[str, str] = _codegen.magic_tuple()[1:]
# The wheel's build asks for a level, which this machine may be unable to run.
BUILD_LEVEL = next((level for level in LEVELS if level.name == os.environ.get("SOOP_BUILD_LEVEL")), None)
_level = BUILD_LEVEL or (None if config.CPU_NAME else best_level(HOST[1]))
TARGET = (_level.name, "") if _level else HOST
RUNNABLE_TARGET = TARGET if _level and _level.runs_on(HOST[1]) else HOST
LOADABLE_LEVELS = [] if BUILD_LEVEL or config.CPU_NAME else loadable_levels(HOST[1])
COMPILER_OPTIONS = (bool(config.BOUNDSCHECK), int(config.OPT), bool(config.LOOP_VECTORIZE), bool(config.SLP_VECTORIZE))

# This is the only fact about the machine on which a kernel's constants may depend: `cache` keys the code by it.
HAS_AVX512 = "avx512f" in (_level.features.split() if _level else HOST[1].replace("+", "").split(","))
HAS_VECTOR_COMPRESS = LLVM_VERSION >= 19  # Numba 0.61 has LLVM 15

_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# These passes serve closures, generators, `with`, array expressions, reference counting and the names below.
_UNNEEDED_PASSES = {
    "AnnotateTypes",
    "DumpParforDiagnostics",
    "FindLiterallyCalls",
    "IRLegalization",
    "InlineClosureLikes",
    "InlineInlinables",
    "LiteralPropagationSubPipelinePass",
    "LiteralUnroll",
    "MakeFunctionToJitFunction",
    "NopythonRewrites",
    "WithLifting",
}
_NEED_EVERY_PASS = {"hasattr", "isinstance", "literal_unroll", "literally"}


def package_setting(module_name: str, name: str, default: Any) -> Any:
    """Return a constant from the ``__init__.py`` beside a module."""
    return getattr(sys.modules.get(module_name.rpartition(".")[0] or module_name), name, default)


def target_machine(processor: str, features: str) -> Any:
    """Return a new LLVM target machine with Numba's options, but for this processor."""
    options: dict[str, Any] = {"opt": config.OPT}
    _codegen._customize_tm_options(options)
    options |= {"cpu": processor, "features": features}
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(**options)


@cache
def _target_codegen() -> Any:
    codegen = copy.copy(_codegen)
    codegen._tm = target_machine(*TARGET)
    return codegen


def optimize(module: Any) -> Any:
    """Run Numba's optimisation of a whole LLVM module, for `TARGET`."""
    library = JITCodeLibrary(_target_codegen(), "kernel")
    library._final_module = module
    library._optimize_final_module()
    library._final_module.verify()
    return library._final_module


_size_of = cache(cpu_target.target_context.get_abi_sizeof)  # Numba has LLVM parse a module for each variable's size.


def load_numba_runtime() -> None:
    """Make all of Numba's C functions known to LLVM. This imports the whole compiler, which is slow."""
    cpu_target.target_context.refresh()


class _HelperLibrary(JITCodeLibrary):
    """The IR of one function, with references to the libraries of the functions that it calls."""

    has_short_loops = False

    def add_ir_module(self, module: Any) -> None:
        if self.has_short_loops:
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("optsize")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        if LLVM_VERSION < 20:
            super()._optimize_functions(module)
            return
        for function in module.functions:
            if not function.is_declaration:  # Numba would build a pipeline for each declaration too.
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def finalize(self) -> None:
        self._finalized = True

    def linked_module(self) -> Any:
        """Return a new module with this function and all that it calls."""
        callees_first: dict[Any, None] = {}

        def visit(library: Any) -> None:
            if library not in callees_first:
                for callee in library._linking_libraries if isinstance(library, _HelperLibrary) else ():
                    visit(callee)
                callees_first[library] = None

        visit(self)
        module = self._final_module.clone()
        for library in reversed(list(callees_first)[:-1]):  # The linker drops a function that has no caller yet.
            module.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)
        return module

    def _get_module_for_linking(self) -> Any:
        """Numba asks for this when a function that it compiles by itself calls a helper."""
        library = JITCodeLibrary(self._codegen, self.name)
        library._final_module, library._finalized = self.linked_module(), True
        return library._get_module_for_linking()


class _HelperCompiler(Compiler):
    def define_pipelines(self) -> Any:
        function = self.state.func_id
        self.state.flags.no_compile = True
        self.state.targetctx.get_abi_sizeof = _size_of  # The context is a copy, for this function alone.
        self.state.library = library = _HelperLibrary(_target_codegen(), function.func_qualname)
        library.has_short_loops = package_setting(function.modname, "KERNEL_LOOPS_ARE_SHORT", False)
        (pipeline,) = super().define_pipelines()
        if function.modname.startswith("soop.") and _is_plain(function):
            pipeline.passes = [step for step in pipeline.passes if step[0].__name__ not in _UNNEEDED_PASSES]
            pipeline._ENFORCING = False  # It would analyse the control flow again after every pass.
        return [pipeline]


def _is_plain(function: Any) -> bool:
    has_closures = any(isinstance(constant, CodeType) for constant in function.code.co_consts)
    return not (function.is_generator or has_closures or _NEED_EVERY_PASS.intersection(function.code.co_names))


class Helper(CPUDispatcher):
    """A function that is compiled into its callers, and that runs as plain Python when Python calls it."""

    def __init__(self, function: Any, *, is_inlined: bool, fastmath: set[str] | bool = False) -> None:
        options = {"no_cpython_wrapper": True, "forceinline": is_inlined, "fastmath": fastmath}
        super().__init__(function, targetoptions=_OPTIONS | options, pipeline_class=_HelperCompiler)

    def add_overload(self, compiled: Any) -> None:
        # Callers look a function up by its entry point. A helper has no machine code, so any token serves.
        compiled = self.overloads[tuple(compiled.signature.args)] = compiled._replace(entry_point=object(), metadata={})
        compiled.fndesc.typemap = compiled.fndesc.calltypes = None  # They would keep all of Numba's IR alive.
        self.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])

    def compile(self, signature: Any) -> Any:
        known = self.overloads.get(signature)  # Numba sets up its timers before it looks.
        return known.entry_point if known else super().compile(signature)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.py_func(*args, **keywords)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        # Numba would compile a copy for each constant that a caller passes.
        plain = {name: types.unliteral(value) for name, value in keywords.items()}
        return super().get_call_template(tuple(map(types.unliteral, args)), plain)

    def forget_compilations(self) -> None:
        with global_compiler_lock:
            self.overloads.clear()


class EntryDispatcher(CPUDispatcher):
    """Numba's quick choice of a function by its arguments' types.

    A subclass supplies `load_signature`, for types that are new, and `helper`, which compiled callers get instead.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions=dict(_OPTIONS))

    @property
    def _numba_type_(self) -> Any:
        return self.helper._numba_type_

    def _compilation_chain_init_hook(self) -> None:
        """Skip the search of every installed package for extensions of Numba, which compiling does anyway."""

    def compile(self, signature: tuple[Any, ...]) -> Any:
        with global_compiler_lock:
            if signature not in self.overloads:
                self.add_overload(self.load_signature(signature))
            return self.overloads[signature].entry_point

    def __reduce__(self) -> str:
        return self.py_func.__qualname__


_call_types: dict[Any, tuple[Any, Any]] = {}
_find_call_type = types.Function.get_call_type


def _remembered_call_type(function: Any, context: Any, args: Any, keywords: Any) -> Any:
    """Type a call of an operator or a built-in. Numba tries dozens of templates, several times for each use."""
    flags = ConfigStack.top_or_none()
    if keywords or flags is None or flags.nrt:  # With reference counting, it is not one of soop's functions.
        return _find_call_type(function, context, args, keywords)
    key = function, tuple(args), bool(flags.fastmath)
    if key not in _call_types:
        signature = _find_call_type(function, context, args, keywords)
        _call_types[key] = signature, function._impl_keys[signature.args]
    signature, implementation = _call_types[key]
    function._impl_keys[signature.args] = implementation
    return signature


@contextmanager
def compiling(dispatcher: EntryDispatcher, signature: tuple[Any, ...]) -> Iterator[None]:
    """Tell Numba's listeners that a kernel is compiling, and speed that up. The caller holds the compiler's lock."""
    was_collecting, call_type = gc.isenabled(), types.Function.get_call_type
    gc.disable()  # Most of what the compiler allocates stays alive, and the collector would visit it again and again.
    types.Function.get_call_type = _remembered_call_type
    try:
        with event.trigger_event("numba:compile", {"dispatcher": dispatcher, "args": signature, "return_type": None}):
            _codegen._check_llvm_bugs()
            yield
    finally:
        types.Function.get_call_type = call_type
        if was_collecting:
            gc.enable()


if hasattr(os, "register_at_fork"):
    # A child that is forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock.release,
    )
