"""SHAP values of a searched model, by the columns of the user's table.

Shapley values are linear in the model, so those of a blend are the weighted mean of its members'. A member that is an
affine function of a sum of trees gets exact Tree SHAP. The others are sampled together, against rows that are made up
from the encoder's summary of each column. A linear member is exact that way too, since its columns do not interact.
"""

from contextlib import suppress
from copy import copy
from functools import partial

import numpy as np

from soop.auto.ensemble.calibration import Calibration
from soop.auto.ensemble.members import Member, vote
from soop.auto.features.preprocessors import ScaledPreprocessor
from soop.columns.encoder import ColumnEncoder
from soop.columns.kinds import USED_KINDS
from soop.inspection.sampled_shap import default_permutations, sampled_values
from soop.inspection.shap import ShapValues, as_shap_values, tree_values
from soop.inspection.tree_sums import NotTreeSumError, TreeSum, boosted_sum, tree_sum
from soop.model.network import Network
from soop.model.trees.boosted import BoostedTrees
from soop.runtime.arrays import FloatTable, Ints


def explain_codes(
    encoder: ColumnEncoder,
    members: list[Member],
    codes: FloatTable,
    background: FloatTable | None = None,
    n_permutations: int | None = None,
) -> ShapValues:
    """Explain encoded rows. A column that the model leaves out gets 0. With a `background`, all members are sampled."""
    sources, n_used, n_outputs = encoder.sources(), len(encoder.features_), len(members[0].prior)
    n_permutations = n_permutations or default_permutations(n_used)
    values, base, sampled = np.zeros((len(codes), n_used, n_outputs)), np.zeros(n_outputs), []
    total = sum(member.weight for member in members)
    for member in members:
        if background is not None or (model := _as_tree_sum(member, sources)) is None:
            sampled.append(member)
            continue
        own, own_base = tree_values(model, model.matrix(member.preprocessor.apply(codes)), n_used, None)
        finish = member.from_probabilities if member.link is None else member.from_scores
        # `finish` is affine, so a unit step in each output gives its matrix.
        start, *stepped = finish(np.vstack([own_base, own_base + np.eye(len(own_base))]))
        values += member.weight / total * own @ (np.array(stepped) - start)
        base += member.weight / total * start
    if sampled:
        background = _background(encoder, n_permutations) if background is None else background
        own, own_base = sampled_values(partial(vote, sampled), codes, background, sources, n_permutations)
        share = sum(member.weight for member in sampled) / total
        values, base = values + share * own, base + share * own_base
    by_column = np.zeros((len(codes), len(encoder.columns_), n_outputs))
    by_column[:, [column.kind in USED_KINDS for column in encoder.columns_]] = values
    return as_shap_values(by_column, base, [column.name for column in encoder.columns_])


def _background(encoder: ColumnEncoder, n_rows: int) -> FloatTable:
    if encoder.summary_ is None:
        raise ValueError(
            "This model was saved before 0.3.0 and has no summary of its training rows. "
            "Pass background to shap_values, or train it again."
        )
    return encoder.summary_.rows(n_rows, np.random.default_rng(0))


def _as_tree_sum(member: Member, sources: Ints) -> TreeSum | None:
    """Return the member's trees over the user's columns, if its prediction is an affine function of their sum."""
    learner, preprocessor = member.learner, member.preprocessor
    if isinstance(learner, Network):
        return None
    if member.link is not None:
        is_affine = member.link.power == 1
    else:
        has_scores = isinstance(learner, BoostedTrees) or hasattr(learner, "decision_function")
        is_affine = member.calibration == Calibration() and not has_scores
    if isinstance(preprocessor, ScaledPreprocessor):
        sources = sources[preprocessor.sources()]
    # A derived column has several sources, and a route makes the member's weight depend on the row.
    if not is_affine or preprocessor.width() != len(sources) or member.route is not None:
        return None
    with suppress(NotTreeSumError):
        model = boosted_sum(learner, len(sources)) if isinstance(learner, BoostedTrees) else tree_sum(learner)
        trees = copy(model.trees)
        trees.sources = sources[trees.sources]
        return model._replace(trees=trees)
    return None
