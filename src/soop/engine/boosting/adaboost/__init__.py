"""AdaBoost. `rounds` reweighs the rows for any learner, and `trees` is the learner for exact trees."""

KERNEL_FAMILY = "AdaBoost"
