"""Differences between the supported versions of a library, one module each. Numba has `runtime.jit.numba_compat`."""
