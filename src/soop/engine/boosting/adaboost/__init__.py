"""AdaBoost. `rounds` is the boosting loop for any learner, and `trees` is a fast learner for soop's own trees."""

KERNEL_FAMILY = "AdaBoost"
