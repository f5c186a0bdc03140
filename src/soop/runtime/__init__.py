"""What all compiled code needs: compilation and its cache, threads, random streams and vectors."""

KERNEL_FAMILY = "threads"
