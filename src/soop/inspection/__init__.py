"""What a model has learned: which columns matter, why a row gets its prediction, and how deep a tree should be."""

from soop.inspection.depths import DepthCurve, depth_curve
from soop.inspection.permutation import permutation_importance
from soop.inspection.shap import ShapValues, shap_values

__all__ = ["DepthCurve", "ShapValues", "depth_curve", "permutation_importance", "shap_values"]
