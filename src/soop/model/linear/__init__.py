"""Scores that are linear in the columns of a dense or sparse matrix. They have the shape ``(n_outputs, n_rows)``."""

KERNEL_FAMILY = "linear scores"
