"""Compilation with Numba: the decorators, the disk cache, and the structs and spans that compiled code works on."""
