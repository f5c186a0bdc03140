"""Support vector machines."""

from soop.svm.classifiers import SVC, NuSVC
from soop.svm.linear import LinearSVC, LinearSVR
from soop.svm.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR"]
