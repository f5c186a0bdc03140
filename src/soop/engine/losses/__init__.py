"""The losses of the boosters and the linear models."""

KERNEL_FAMILY = "losses"
