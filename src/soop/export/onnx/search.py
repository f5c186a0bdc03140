"""The converter of a searched model. Each function repeats one of `soop.auto.ensemble.members`."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from soop.auto.ensemble.calibration import Calibration
from soop.auto.ensemble.members import MARGIN_ODDS, MAX_LOG_ODDS, Link, Member, Route
from soop.export.onnx.columns import encoded
from soop.export.onnx.graph import Outputs, Tensor, total, two_class_probabilities
from soop.export.onnx.inputs import Table
from soop.export.onnx.network import network_scores
from soop.export.onnx.preprocessors import preprocessed
from soop.export.onnx.svm import decision_values, pair_members
from soop.export.onnx.trees import Convert, boosted_scores
from soop.model.network import Network
from soop.model.trees.boosted import BoostedTrees
from soop.svm import SVC


def searched(model: Any, table: Table, convert: Convert) -> Outputs:
    codes, members = encoded(model.encoder_, table), model.members_
    preprocessors = {id(member.preprocessor): member.preprocessor for member in members}
    matrices = {key: preprocessed(preprocessor, codes) for key, preprocessor in preprocessors.items()}

    def blend(route: Route | None) -> Tensor:
        own = [member for member in members if member.route == route]
        weight = sum(member.weight for member in own)
        return total(one.weight / weight * _predicted(one, matrices[id(one.preprocessor)], convert) for one in own)

    if (route := members[0].route) is None:
        values = blend(None)
    else:
        known, new = (blend(route._replace(is_known=is_known)) for is_known in (True, False))
        values = (codes.columns([route.column]) <= route.last).choose(known, new)
    return Outputs(values, (values @ model.decision_.matrix()).argmax() if is_classifier(model) else None)


def _predicted(member: Member, X: Tensor, convert: Convert) -> Tensor:
    learner, n_classes, table = member.learner, len(member.classes), Table.of(X, member.preprocessor.width())
    if learner is None:
        return X.repeated(member.prior)
    outputs: Any
    if isinstance(learner, BoostedTrees):
        outputs = boosted_scores(learner, X)
        if member.link is None:
            outputs = two_class_probabilities(outputs) if n_classes == 2 else outputs.softmax()
    elif isinstance(learner, Network):
        outputs = network_scores(learner, X)
        outputs = outputs.softmax() if member.link is None else outputs
    elif isinstance(learner, SVC):
        outputs = _pairwise_coupling(decision_values(learner, table), n_classes)
    else:
        outputs = convert(learner, table).values
    calibration = member.calibration
    if member.link is not None:
        return _inverse_link(member.link, outputs) * calibration.scale + calibration.shift
    floor = member.probability_floor()
    probabilities = (outputs @ np.eye(len(floor))[member.classes]) * (1 - floor.sum()) + floor
    if calibration == Calibration():
        return probabilities
    return (calibration.scale * probabilities.op("Log") + calibration.prior_power * np.log(member.prior)).softmax()


def _inverse_link(link: Link, outputs: Tensor) -> Tensor:
    transformed = (outputs * link.scale + link.mean).clip(link.lower, link.upper)
    if link.power == 1:
        return transformed
    if link.power:
        return transformed.clip(0, np.inf).op("Pow", 2)
    return (transformed.op("Exp") - link.shift).clip(0, np.inf)


def _pairwise_coupling(decisions: Tensor, n_classes: int) -> Tensor:
    if n_classes == 2:
        return two_class_probabilities(MARGIN_ODDS * decisions)
    odds = (MARGIN_ODDS * decisions).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS).op("Exp")
    first, second = pair_members(n_classes)
    shares = 1 / (odds.op("Reciprocal") @ first + odds @ second + 1)
    return shares / shares.sum()
