import pytest

from tests.fuzz.cases import find_checks, generator

CHECKS = find_checks()


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("name", CHECKS)
def test_first_seeds(name, seed):
    CHECKS[name](generator(name, seed))
