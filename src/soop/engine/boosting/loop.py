"""The boosting loop."""

from collections.abc import Callable
from typing import Protocol

from soop.engine.boosting.gradients import Objective
from soop.runtime.parallel.spin_pool import SpinPool, WorkerLoop


class Booster(Protocol):
    objective: Objective
    pool: SpinPool
    worker_loop: WorkerLoop | None

    def add_round(self, number: int) -> None:
        """Grow a tree for each output from the objective's derivatives, and add its predictions to the scores."""


def boost(
    booster: Booster,
    rounds: range,
    should_stop: Callable[[int], bool],
    *,
    at_start: Callable[[], object] = lambda: None,
    verbose: bool = False,
) -> None:
    """Add the rounds. `at_start` and then `should_stop(round)` see the objective with its losses up to date."""

    def work() -> None:
        booster.objective.refresh(booster.pool)
        at_start()
        with booster.objective.comm.progress(len(rounds), shown=verbose) as advance:
            for number in rounds:
                booster.add_round(number)
                booster.objective.refresh(booster.pool)
                booster.pool.check()
                advance(1)
                if should_stop(number):
                    break

    booster.pool.run(work, booster.worker_loop)
