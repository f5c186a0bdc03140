"""Weighted votes and weighted medians of the members' predictions, as AdaBoost combines them.

Predictions are float64 arrays of shape (n_rows, n_members). A classifier's prediction is the index of a class.
"""

KERNEL_FAMILY = "AdaBoost prediction"
