"""Kernel functions, weighted sums of them, and the support vector machines made of those sums."""

KERNEL_FAMILY = "kernel SVMs"
