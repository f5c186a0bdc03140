"""A file that any released version saved opens in this one."""

import importlib
import pkgutil

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import soop
from soop.storage import migrations
from soop.storage.classes import CLASSES, class_name, named_class
from soop.storage.encoding import fields_of
from soop.storage.migrations import current_version
from tests.storage.fuzzing import sample_parts
from tests.storage.layout import differences, layout_of
from tests.storage.make_fixtures import digests, folder_of, read
from tests.storage.samples import SAMPLES, answers, fitted

VERSIONS = range(1, current_version() + 1)
KEPT = [(version, name) for version in VERSIONS for name in read(folder_of(version) / "expected.json")]
COMMAND = "`python tests/storage/make_fixtures.py`"


def check_answers(folder, name):
    """Load a sample, compare its answers with those recorded beside it, and return it."""
    model = soop.load(folder / f"{name}.soop")
    results = answers(model, name)
    for key, expected in read(folder / "expected.json")[name].items():
        result = np.asarray(results[key] if key in results else getattr(model, key))
        if result.dtype.kind == "f":  # the last digits depend on the CPU
            np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-12, err_msg=key)
        else:
            assert result.tolist() == expected, key
    return model


@pytest.mark.parametrize(("version", "name"), KEPT)
def test_a_kept_file_gives_its_answers(version, name, tmp_path):
    soop.save(check_answers(folder_of(version), name), tmp_path / "again.soop")


@pytest.mark.parametrize("version", VERSIONS)
def test_kept_files_load_with_every_field_that_a_new_model_has(version):
    now = layout_of(map(fitted, SAMPLES))
    kept = layout_of(soop.load(path) for path in folder_of(version).glob("*.soop"))
    assert kept, f"Version {version} has no files. Run {COMMAND}."
    common = kept.keys() & now.keys()
    assert {name: set(kept[name]) for name in common} == {name: set(now[name]) for name in common}


def test_what_is_stored_changes_only_with_a_migration():
    folder = folder_of(current_version())
    changes = differences(read(folder / "layout.json"), layout_of(map(fitted, SAMPLES)))
    changes += [f"the sample {name} is new" for name in SAMPLES if (current_version(), name) not in KEPT]
    advice = f"Run {COMMAND}."
    if (folder / "released.json").exists() and not all(change.endswith("is new") for change in changes):
        advice = (
            f"Users have files in version {current_version()}, which must still open. Append a step to STEPS in "
            f"soop.storage.migrations that makes these changes to their records, and then run {COMMAND}."
        )
    assert not changes, "\n".join(["What model files hold has changed:", *changes, advice])


@pytest.mark.parametrize("version", VERSIONS)
def test_released_files_are_never_rewritten(version):
    released = read(folder_of(version) / "released.json")
    assert released or version == current_version(), "A version is sealed with --release before the next begins."
    assert released.items() <= digests(folder_of(version)).items()


def test_every_public_estimator_can_be_saved():
    packages = [found.name for found in pkgutil.iter_modules(soop.__path__, "soop.") if found.ispkg]
    modules = [soop, *map(importlib.import_module, packages)]
    exported = [getattr(module, name) for module in modules for name in getattr(module, "__all__", ())]
    estimators = [kind for kind in exported if isinstance(kind, type) and issubclass(kind, BaseEstimator)]
    estimators = [kind for kind in estimators if kind.__module__.startswith("soop.")]
    assert len(estimators) > 30
    missing = [kind.__name__ for kind in estimators if class_name(kind) is None and "Base" not in kind.__name__]
    assert not missing, f"Add {missing} to CLASSES in src/soop/storage/classes.py."


def test_every_class_has_a_sample_and_every_estimator_a_check():
    in_older_files = {name for version in VERSIONS[:-1] for name in read(folder_of(version) / "layout.json")}
    missing = CLASSES.keys() - layout_of(map(fitted, SAMPLES)).keys() - in_older_files
    assert not missing, f"Add a model with {missing} to tests/storage/samples.py, and run {COMMAND}."
    estimators = [name for name in CLASSES if issubclass(named_class(name), BaseEstimator)]
    assert not [name for name in estimators if not hasattr(named_class(name), "_check_loaded")]


def test_a_migration_runs_on_older_files_only(monkeypatch, tmp_path):
    parts, model = sample_parts("ridge"), fitted("ridge")
    parts.fields("Ridge")["old_alpha"] = parts.fields("Ridge").pop("alpha") / 2
    with pytest.raises(ValueError, match="in Ridge, it lacks alpha"):
        soop.load(parts.write(tmp_path / "old.soop"))

    def rename(records, arrays):
        for fields in fields_of(records, "Ridge"):
            fields["alpha"] = 2 * fields.pop("old_alpha")

    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, rename])
    soop.save(model, tmp_path / "new.soop")
    for name in ("old.soop", "new.soop"):
        assert soop.load(tmp_path / name).get_params() == model.get_params()
    monkeypatch.undo()
    with pytest.raises(ValueError, match=f"newer soop, in format version {current_version() + 1}"):
        soop.load(tmp_path / "new.soop")
