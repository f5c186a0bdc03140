"""Combines a table of ballots: `[row, member]` is the class number or the value that the member predicts."""

KERNEL_FAMILY = "AdaBoost prediction"
