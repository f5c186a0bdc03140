"""Compiled code that explains fitted trees: SHAP values, partial dependence, permuted columns, depths and quantiles."""

KERNEL_FAMILY = "explanations"
KERNEL_LOOPS_ARE_SHORT = True
