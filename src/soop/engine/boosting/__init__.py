"""Gradient boosting (Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", 2001).

A model's raw *score* is a baseline plus the leaves of its trees. Each *round* adds one tree for each output, fitted to
the gradients and Hessians of the loss at the current scores. `classic` grows those trees with exact splits and `hist`
from histograms. They share the other modules here.
"""

KERNEL_FAMILY = "boosting"
