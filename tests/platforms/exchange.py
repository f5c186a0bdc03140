"""Save a model of each kind on one platform, and check on another that each gives the same answers.

    python -m tests.platforms.exchange {save,check} FOLDER

The kept files of tests/storage, which x86 Linux saved, cover the other direction.
"""

import argparse
from pathlib import Path

from tests.storage.make_fixtures import add_samples
from tests.storage.samples import SAMPLES
from tests.storage.test_fixtures import check_answers


def save(folder):
    for earlier in [*folder.glob("*.soop"), *folder.glob("expected.json")]:
        earlier.unlink()
    folder.mkdir(exist_ok=True)
    add_samples(folder)
    print(f"Saved {len(SAMPLES)} models.")


def check(folder):
    for name in SAMPLES:
        print(f"{name}: ", end="", flush=True)
        check_answers(folder, name)
        print("the same answers")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["save", "check"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    (save if arguments.step == "save" else check)(arguments.folder)
