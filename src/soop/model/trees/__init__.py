"""The one representation of trees, for every tree learner."""

KERNEL_FAMILY = "tree prediction"
