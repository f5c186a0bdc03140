"""Compiled code that explains fitted trees: SHAP values, permuted columns, smaller depths and quantiles."""

KERNEL_FAMILY = "explanations"
KERNEL_LOOPS_ARE_SHORT = True
