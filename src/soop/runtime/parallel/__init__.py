"""Running work on several threads."""

KERNEL_FAMILY = "threads"
