"""A long search for faults: the checks share the time evenly, and each failure is printed with its seed."""

import argparse
import faulthandler
import re
import sys
import time
import traceback
import warnings
from collections import Counter

from tests.fuzz.cases import find_checks, generator

HANG_SECONDS = 120


def attempt(name, check, seed):
    """The error, if any. After a crash or a hang, the case is the last one on the status line."""
    print(f"\r{name} {seed}".ljust(70), end="", file=sys.stderr)
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    try:
        check(generator(name, seed))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest's failures are not Exceptions
        return error
    return None


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--only", default="", metavar="PATTERN", help="only checks whose name matches")
    parser.add_argument("--seed", type=int, default=0, help="the first; with --seconds 0, the only one")
    options = parser.parse_args()
    faulthandler.enable()
    warnings.simplefilter("ignore")
    checks = {name: check for name, check in find_checks().items() if re.search(options.only, name)}
    spent, n_run, failures = dict.fromkeys(checks, 0.0), Counter(), Counter()
    while sum(spent.values()) < options.seconds or len(n_run) < len(checks):
        name = min(spent, key=spent.get)
        seed, start = options.seed + n_run[name], time.perf_counter()
        if error := attempt(name, checks[name], seed):
            frames = traceback.extract_tb(error.__traceback__)
            place = (name, *((frame.filename, frame.lineno) for frame in frames))
            failures[place] += 1
            print(f"FAILED --only {name} --seed {seed}: {str(error).strip()[:100]!r}")
            if failures[place] == 1:
                traceback.print_exception(error, limit=-5, file=sys.stdout)
        spent[name] += time.perf_counter() - start
        n_run[name] += 1
    print(
        f"\n{n_run.total():,} cases of {len(checks)} checks in {sum(spent.values()):.0f} s: {failures.total()} failed"
    )
    return bool(failures)


sys.exit(main())
