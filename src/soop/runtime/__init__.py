"""What every kernel stands on: compilation and its cache, threads, random streams and vectors."""

KERNEL_FAMILY = "threads"
