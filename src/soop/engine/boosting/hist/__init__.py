"""Histogram-based gradient boosting (Ke et al., "LightGBM: A Highly Efficient Gradient Boosting Decision Tree", 2017).

Read it in this order: `booster` adds rounds, `learner` allocates the state of a tree, and `grower` is the loop that
grows it with the help of `partition`, `histogram`, `splitting`, `feature_filter` and `tree`. Before that, `dataset`
prepares the table by `binning`, `target_encoding` and `bundling`.

A *column* belongs to the user's table. A *feature* is what a tree splits on: a binned column or a target encoding.
"""

KERNEL_FAMILY = "histogram boosting"
