from sklearn.svm import *  # noqa: F403

from soop.svm.classifiers import SVC as SVC
from soop.svm.classifiers import NuSVC as NuSVC
from soop.svm.linear import LinearSVC as LinearSVC
from soop.svm.linear import LinearSVR as LinearSVR
from soop.svm.one_class import OneClassSVM as OneClassSVM
from soop.svm.regressors import SVR as SVR
from soop.svm.regressors import NuSVR as NuSVR
