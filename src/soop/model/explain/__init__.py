"""Kernels that explain fitted trees: Shapley values, shuffled columns, shallower cuts and quantiles."""

KERNEL_FAMILY = "explanations"
KERNEL_LOOPS_ARE_SHORT = True
