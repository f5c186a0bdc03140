"""The boosting loop."""

from collections.abc import Callable

from soop.engine.boosting.gradients import BoostingObjective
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
