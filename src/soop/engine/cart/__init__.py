"""Exact CART trees (Breiman, Friedman, Olshen and Stone, "Classification and Regression Trees", 1984).

`ranking` replaces each feature by its ranks, once for all trees. `growth` is the loop that splits node after node,
and `builder` drives it from Python. For each node, `criteria` compute its impurity, `splitter` finds its best split,
and `partition` moves its samples to the children. Threads share a deep tree by subtrees (`parallel`), and a booster's
shallow trees by features (`pooled` and `feature_parallel`).

The engine's terms:

rank      A value's position among the distinct values of its feature, in one to four bytes. NaN comes last.
key       The integer that stands for a sample's value in the feature being searched: its rank, its category id or,
          for random splits, the top bits of the value as a float32.
cut       A threshold on keys. Samples whose key is at most the cut go left.
sample    A row of a tree's training set, packed in an int64 as ``class << 32 | row``.
run       Neighbouring samples of one class. A node's samples stay sorted by class; in regression they are one run.
term      A sample's weight, or its weighted target, in fixed point. A node's weights add up to about 2**50, so sums
          of terms are exact, whatever the order or the method of adding them.
channel   A sum of terms that criteria score: the weight of one class, or the weighted target of one output.
cost      A node's weight times its impurity, in fixed point. The *gain* of a split is the cost that it removes.
subset    A copy of some of a node's keys and terms, which is searched on its own. Subset 0 is the whole node.
"""

KERNEL_FAMILY = "trees and forests"
KERNEL_LOOPS_ARE_SHORT = True
