"""Solvers for linear models. Parameters are a table with one line per output, whose last entry is the intercept."""

KERNEL_FAMILY = "linear models"
