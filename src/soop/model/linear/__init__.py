"""Scores that are linear in the columns, for dense and sparse rows. Score tables have one line per output."""

KERNEL_FAMILY = "linear scores"
