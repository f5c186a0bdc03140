import pytest

from soop.auto.ensemble import refit
from soop.auto.search import boosters


@pytest.fixture(scope="module", autouse=True)
def few_rounds():
    """On tables with as little noise as these, a booster gains a trifle for thousands of rounds."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (boosters, refit):
            patch.setattr(module, "MOST_ROUNDS", 60)
        yield
