"""Fitted models and their prediction, with no knowledge of training."""

KERNEL_FAMILY = "prediction"
