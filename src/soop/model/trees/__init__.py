"""The tree representation that every tree learner writes, and prediction from it.

`nodes` and `trees` define the arrays, and `statistics` adds what is known of the training rows. `predict` works for
any trees. `binned_predictor`, `quickscorer` and `zero_paths` give the same bits faster in special cases, and `boosted`
chooses among them. `view` and `numbering` present a tree as scikit-learn's ``tree_`` does.
"""

KERNEL_FAMILY = "tree prediction"
