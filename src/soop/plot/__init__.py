"""Pictures of models and results. Each draws on `ax`, and touches pyplot only if it is given none."""

from soop.plot.ensembles import members, rounds
from soop.plot.regions import boundary, margin
from soop.plot.results import confusion, depth_curve, importances
from soop.plot.tree import plot_tree

__all__ = ["boundary", "confusion", "depth_curve", "importances", "margin", "members", "plot_tree", "rounds"]
