"""Boosted trees grown from histograms of binned columns."""

KERNEL_FAMILY = "histogram boosting"
