from sklearn.inspection import *  # noqa: F403

from soop.inspection.dependence import partial_dependence as partial_dependence
from soop.inspection.depth import DepthCurve as DepthCurve
from soop.inspection.depth import depth_curve as depth_curve
from soop.inspection.display import PartialDependenceDisplay as PartialDependenceDisplay
from soop.inspection.permutation import permutation_importance as permutation_importance
from soop.inspection.shap import ShapValues as ShapValues
from soop.inspection.shap import shap_values as shap_values
