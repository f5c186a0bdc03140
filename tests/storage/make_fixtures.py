"""Write a model file of each kind in the current version of the format, with its answers and the layout.

    python tests/storage/make_fixtures.py [--release]

`--release` seals the version. From then on its files stay as they are, and only new samples are added.
"""

import argparse
import hashlib
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

FIXTURES = Path(__file__).parent / "fixtures"
ATTRIBUTES = (
    "classes_",
    "feature_names_in_",
    "feature_importances_",
    "intercept_",
    "estimators_samples_",
    "oob_score_",
    "best_name_",
)


def folder_of(version):
    return FIXTURES / f"version-{version}"


def read(path):
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


def write(path, entries):
    lines = (f"{json.dumps(name)}: {json.dumps(entry, ensure_ascii=False)}" for name, entry in sorted(entries.items()))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def digests(folder):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in folder.glob("*.soop")}


def add_samples(folder):
    """Save each sample that the folder lacks, and record its answers."""
    import numpy as np

    import soop
    from tests.storage.samples import SAMPLES, answers, fitted

    expected = read(folder / "expected.json")
    for name in SAMPLES.keys() - expected.keys():
        model = fitted(name)
        soop.save(model, folder / f"{name}.soop")
        results = answers(model, name) | {key: getattr(model, key) for key in ATTRIBUTES if hasattr(model, key)}
        expected[name] = {key: np.asarray(result).tolist() for key, result in results.items()}
    write(folder / "expected.json", expected)


def make_fixtures(*, release):
    from soop.storage.migrations import current_version
    from tests.storage.layout import layout_of
    from tests.storage.samples import SAMPLES, fitted

    folder, layout = folder_of(current_version()), layout_of(map(fitted, SAMPLES))
    is_released = (folder / "released.json").exists()
    with TemporaryDirectory() as scratch:  # so that a failure leaves the folder as it was
        (draft := Path(scratch, folder.name)).mkdir()
        if is_released:
            shutil.copytree(folder, draft, dirs_exist_ok=True)
        add_samples(draft)
        write(draft / "layout.json", layout | read(draft / "layout.json"))
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(draft, folder)
    if release or is_released:
        write(folder / "released.json", digests(folder) | read(folder / "released.json"))
    print(f"{folder.name} is released, so only what was new is added." if is_released else f"Wrote {folder.name}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", action="store_true")
    sys.path.insert(0, str(Path(__file__).parents[2]))
    make_fixtures(release=parser.parse_args().release)
