"""The boosting loop."""

from collections.abc import Callable
from typing import Protocol

from soop.engine.boosting.objective import Objective
from soop.runtime.parallel.spin_pool import Crew


class Booster(Protocol):
    objective: Objective
    crew: Crew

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
        booster.objective.refresh(booster.crew)
        at_start()
        with booster.objective.block.progress(len(rounds), shown=verbose) as advance:
            for number in rounds:
                booster.add_round(number)
                booster.objective.refresh(booster.crew)
                booster.crew.check()
                advance(1)
                if should_stop(number):
                    break

    booster.crew.lead(work)
