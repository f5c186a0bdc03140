"""The boosting loop, and the joining of its trees into one model."""

from collections.abc import Callable, Sequence

import numpy as np

from soop.engine.boosting.gradients import BoostingObjective
from soop.model.trees.nodes import CATEGORY_LIST, CATEGORY_MASK, NODE
from soop.model.trees.trees import Trees
from soop.runtime.parallel.spin_pool import SpinPool, WorkerLoop


class Booster:
    objective: BoostingObjective
    pool: SpinPool
    worker_loop: WorkerLoop | None = None

    def add_round(self, round_number: int) -> None:
        """Grow a tree for each output from the objective's gradients, and add its predictions to the scores."""
        raise NotImplementedError

    def boost(
        self,
        rounds: range,
        should_stop: Callable[[int], bool] = lambda _: False,
        *,
        at_start: Callable[[], object] = lambda: None,
        verbose: bool = False,
    ) -> None:
        """Add the rounds. `at_start()` and `should_stop(round_number)` see the objective's losses up to date."""

        def add_rounds() -> None:
            self.objective.update(self.pool)
            at_start()
            with self.objective.comm.progress(len(rounds), shown=verbose) as advance:
                for round_number in rounds:
                    self.add_round(round_number)
                    self.pool.check()
                    self.objective.update(self.pool)
                    advance(1)
                    if should_stop(round_number):
                        break

        self.pool.run(add_rounds, self.worker_loop)


def join_rounds(nodes: Sequence[bytes], categories: Sequence[bytes], n_outputs: int) -> Trees:
    """Join whole rounds of trees, each given by the bytes of its nodes and of its lists of categories."""
    joined, lists = np.frombuffer(bytearray().join(nodes), NODE), np.frombuffer(bytearray().join(categories), np.int32)
    sizes = np.zeros((len(nodes) + 1, 3), np.int64)
    sizes[1:, 0], sizes[1:, 1] = list(map(len, nodes)), list(map(len, categories))
    sizes[:, :2] //= joined.itemsize, lists.itemsize
    return Trees(
        nodes=joined,
        categories=lists,
        vectors=np.empty((0, 1)),
        starts=sizes.cumsum(axis=0),
        output_columns=np.arange(len(nodes)) % n_outputs,
        has_categories=bool((joined["test"] & (CATEGORY_MASK | CATEGORY_LIST)).any()),
    )
