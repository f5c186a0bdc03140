"""Shares the features of one large node among threads, like LightGBM's feature-parallel learner.

Each thread has its own `Splitter`, and only reports the best score of each feature that it searches. The main thread
then searches the leading features once more, in the order of drawing. So it finds the very split that it would have
found alone, ties included, and holds that feature's keys for the partition.
"""

from typing import Any

import numpy as np

from soop.engine.cart.splitter import draw_feature, is_unbeatable, may_vary, search_feature
from soop.engine.cart.state import NO_GAIN, Node, Splitter
from soop.runtime.arrays import Floats, Int32s
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.spin_pool import MAIN_THREAD, TaskQueue, new_task_queue

TASKS_PER_THREAD = 8
# These are fractions of the node's weight, to which the rounding errors of gains are proportional. A feature this close
# to the best is searched again. That is thousands of times the tolerance for ties, so no other has a bearing on a tie.
_MARGIN = 2.0**-30
# Below this gain, as after many rounds of AdaBoost, the scan's bounds are too inexact for the order not to matter.
_SMALLEST_SURE_GAIN = 2.0**-24


class SharedSearch(Struct):
    """What the threads share. Only the main thread writes to it, apart from `scores`."""

    queue: TaskQueue
    min_samples: int  # a smaller node is searched by the main thread alone
    work_per_batch: int  # in visits of a sample
    node: Node  # the main thread's
    seed: int = 0
    min_weight_leaf: float = 0.0
    draws: Int32s  # (n_features,): each one's position in the order of drawing, from 1; 0 if it is known to be constant
    scores: Floats  # (n_features,): NO_GAIN for a feature that cannot be the best
    first: int = 0  # The current batch has the features from `first` to `stop`.
    stop: int = 0
    n_tasks: int = 0


NOT_SHARED = SharedSearch(
    queue=new_task_queue(1, 0),
    min_samples=2**62,
    work_per_batch=0,
    node=Node(tree_samples=np.empty(0, np.int64), tree_weights=np.empty(0), values=np.empty(0)),
    draws=np.empty(0, np.int32),
    scores=np.empty(0),
)


@helper
def continue_shared_search(shared: SharedSearch, splitter: Splitter, criterion: Any) -> bool:
    """Do what `continue_search` does, for a dense table of which all features are searched."""
    sampler, n_features = splitter.sampler, len(shared.draws)
    if not sampler.n_drawn:
        shared.seed, shared.min_weight_leaf = splitter.random.seed, splitter.min_weight_leaf
        for position in range(n_features):
            feature = draw_feature(splitter, position)
            shared.draws[feature] = (position + 1) * may_vary(splitter, feature)
    while sampler.n_drawn < n_features:
        if splitter.work_left < 0:
            return False
        shared.first = sampler.n_drawn
        shared.stop = min(n_features, shared.first + shared.queue.n_threads + shared.work_per_batch // shared.node.size)
        shared.n_tasks = min(shared.stop - shared.first, TASKS_PER_THREAD * shared.queue.n_threads)
        score_features(shared, splitter, criterion, shared.queue.post(shared.n_tasks, False), MAIN_THREAD)
        if not shared.queue.wait_until_finished():
            splitter.work_left = -1  # A worker has failed, and Python will raise its error.
            return False
        sampler.n_drawn = shared.stop
    _search_leading_features(shared, splitter, criterion)
    return True


@helper
def score_features(shared: SharedSearch, splitter: Splitter, criterion: Any, batch: int, thread_id: int) -> None:
    """Run tasks of a batch. Features go by their index, so each thread tends to keep the same ones in its cache."""
    task, top = shared.queue.claim(batch, thread_id, -1), NO_GAIN
    if task >= 0 and thread_id != MAIN_THREAD:
        _copy_node(shared, splitter, criterion)
    while task >= 0:
        first, count, n_tasks = shared.first, shared.stop - shared.first, shared.n_tasks
        for feature in range(first + task * count // n_tasks, first + (task + 1) * count // n_tasks):
            splitter.draw, splitter.best.gain = shared.draws[feature], NO_GAIN
            splitter.best.score = top - _MARGIN * splitter.totals.weight
            if splitter.draw:
                search_feature(splitter, criterion, feature)
            shared.scores[feature] = score = splitter.best.score if splitter.best.gain > NO_GAIN else NO_GAIN
            top = max(top, score)
        task = shared.queue.claim(batch, thread_id, task)


@inline
def _copy_node(shared: SharedSearch, splitter: Splitter, criterion: Any) -> None:
    """A worker reads the main thread's samples in place, but needs its own terms, since a search appends to them."""
    own, node = splitter.node, shared.node
    own.start, own.size, own.weight_kind = node.start, node.size, node.weight_kind
    own.lower_bound, own.upper_bound = node.lower_bound, node.upper_bound
    splitter.random.seed, splitter.min_weight_leaf = shared.seed, shared.min_weight_leaf
    criterion.init_node(splitter)


@inline
def _search_leading_features(shared: SharedSearch, splitter: Splitter, criterion: Any) -> None:
    top, weight = NO_GAIN, splitter.totals.weight
    for feature in range(len(shared.scores)):
        top = max(top, shared.scores[feature])
    least = top - _MARGIN * weight if top >= _SMALLEST_SURE_GAIN * weight else NO_GAIN
    splitter.best.score = splitter.best.gain = NO_GAIN
    for position in range(len(shared.scores)):
        feature = draw_feature(splitter, position)
        if shared.scores[feature] >= least and may_vary(splitter, feature):
            splitter.draw = position + 1
            search_feature(splitter, criterion, feature)
            if is_unbeatable(splitter):
                return
