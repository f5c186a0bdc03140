"""Statistics per class and column. Those of two sets of rows merge with `+`, which is all that training needs."""

KERNEL_FAMILY = "naive Bayes"
