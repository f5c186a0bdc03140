from sklearn.tree import *  # noqa: F403

from soop.plot.tree import plot_tree as plot_tree
from soop.tree.export import export_graphviz as export_graphviz
from soop.tree.export import export_text as export_text
from soop.tree.single import BaseDecisionTree as BaseDecisionTree
from soop.tree.single import DecisionTreeClassifier as DecisionTreeClassifier
from soop.tree.single import DecisionTreeRegressor as DecisionTreeRegressor
from soop.tree.single import ExtraTreeClassifier as ExtraTreeClassifier
from soop.tree.single import ExtraTreeRegressor as ExtraTreeRegressor
