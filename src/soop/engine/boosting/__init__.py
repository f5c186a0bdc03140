"""What the histogram booster and the exact booster share: the loop, the losses' sums and the leaves' values."""

KERNEL_FAMILY = "boosting"
