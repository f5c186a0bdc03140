"""The sufficient statistics of naive Bayes. Those of two batches are merged with ``+``."""

KERNEL_FAMILY = "naive Bayes"
