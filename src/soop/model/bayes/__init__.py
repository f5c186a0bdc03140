"""Log likelihoods of the naive Bayes models that are not linear in the columns. Missing values are skipped."""

KERNEL_FAMILY = "naive Bayes scores"
