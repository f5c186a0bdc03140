"""Exact CART on ranked columns. `ranking` prepares a table, `grower` grows trees on it.

Glossary:

rank      A value's place among the distinct values of its column. NaN comes last.
key       A row's rank in the column under study, or whatever stands in for it.
cut       A key. Rows whose key is at most the cut go left.
amount    A row's weight, or its weighted target, as an integer. A node's amounts add up to about 2**50, so
          their sums are exact and do not depend on the order or the method of adding them.
line      One kind of amount, for all the rows of a node.
run       Neighbouring rows of one class. Rows stay sorted by class; in regression they are all one run.
tally     The sum of a line over some runs, for the rows on the left of each cut.
channel   A tally that criteria score: the weight of one class, or the weighted target of one output.
gain      The decrease in weighted impurity that a cut brings, in amounts.
image     The key of a value for random cuts: the top bits of it as a float32.
panel     Eight columns of a small node, searched side by side.
turn      A column's place in the order in which a node draws them. It settles ties.
window    A range of keys that may hide a better cut. Its rows are copied out to make a smaller sample.
"""

KERNEL_FAMILY = "trees and forests"
KERNEL_LOOPS_ARE_SHORT = True
