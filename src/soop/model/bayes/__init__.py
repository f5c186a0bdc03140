"""Log likelihoods of the naive Bayes models that are not linear in the columns. Gaps count for no class."""

KERNEL_FAMILY = "naive Bayes scores"
