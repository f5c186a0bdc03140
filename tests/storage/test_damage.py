"""Whatever a file holds, loading it gives a `ValueError` or a model that is safe to use."""

import pickle
import random
import struct
import tracemalloc
import zlib
from collections import Counter

import numpy as np
import pytest

import soop
from soop.storage.blocks import MAX_EXPANSION, pack_arrays, unpack_arrays
from soop.storage.errors import ModelFileError
from soop.storage.migrations import current_version
from tests.storage.fuzzing import sample_parts, try_altered
from tests.storage.make_fixtures import folder_of
from tests.storage.samples import SAMPLES, answers, fitted

FOLDER = folder_of(current_version())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.soop"


def load_bytes(data, path):
    path.write_bytes(data)
    return soop.load(path)


def with_checksum(body):
    return body + struct.pack("<I", zlib.crc32(body))


def test_a_truncation_or_a_changed_byte_anywhere_is_noticed(path):
    data = (FOLDER / "linear-svc.soop").read_bytes()
    for place in [*range(1, 40), *range(40, len(data) - 8, 5), *range(len(data) - 8, len(data))]:
        with pytest.raises(ValueError, match=r"model\.soop is truncated"):
            load_bytes(data[:place], path)
        with pytest.raises(ValueError, match=r"model\.soop is (truncated|damaged|not a soop model file)"):
            load_bytes(data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :], path)
    with pytest.raises(ValueError, match="is damaged"):
        load_bytes(data + b"\n", path)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "is empty"), (b"a,b\n1,2\n", "is not a soop model file"), (pickle.dumps([1]), "looks like a pickle")],
)
def test_other_files_are_named_for_what_they_are(data, message, path):
    with pytest.raises(ValueError, match=message):
        load_bytes(data, path)


@pytest.mark.parametrize("name", SAMPLES)
def test_altered_records_and_arrays(name, path):
    outcomes = Counter(try_altered(name, seed, path) for seed in range(30))
    assert outcomes.keys() == {"refused", "used"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["forest-classifier", "svc", "categorical", "logistic-sparsified"])
def test_altered_bytes_under_a_right_checksum(name, path):
    body, draw, n_refused = (FOLDER / f"{name}.soop").read_bytes()[:-4], random.Random(0), 0
    for _ in range(200):
        altered = bytearray(body)
        altered[draw.randrange(len(body))] = draw.choice([draw.randrange(256), *b"0129-"])
        try:
            answers(load_bytes(with_checksum(altered), path), name)
        except ValueError:
            n_refused += 1
    assert 100 < n_refused < 200


@pytest.mark.parametrize(
    ("field", "value", "message"), [("jump", 10**6, "child"), ("jump", 2, "child"), ("test", 2 << 4 | 1, "column")]
)
def test_a_node_cannot_point_elsewhere(field, value, message, path):
    parts = sample_parts("forest-classifier")
    parts.array("Trees", "nodes")[field][0] = value
    with pytest.raises(ValueError, match=f"in RandomForestClassifier, .* a {message} is out of range"):
        soop.load(parts.repack().write(path))


@pytest.mark.parametrize("name", ["os:system", "soop.linear_model:Ridge", "builtins.eval", "Pipeline"])
def test_only_listed_classes_are_built(name, path):
    parts = sample_parts("ridge")
    parts.records[-1]["class"] = name
    with pytest.raises(ValueError, match="is not a class that a model file can hold"):
        soop.load(parts.write(path))


def test_an_unknown_class_from_another_release_points_to_that_release(path):
    parts = sample_parts("ridge")
    parts.records[-1]["class"], parts.document["soop"] = "FutureRegressor", "99.0"
    with pytest.raises(ValueError, match=r"needs a newer soop: it was saved by soop 99\.0.*'FutureRegressor'"):
        soop.load(parts.write(path))


@pytest.mark.parametrize("field", ["_check_loaded", "predict", "_rules", "__class__", "_views"])
def test_a_field_cannot_replace_a_method_or_a_cache(field, path):
    parts = sample_parts("tree-regressor")
    parts.fields("DecisionTreeRegressor")[field] = []
    with pytest.raises(ValueError, match=f"cannot have a field {field}"):
        soop.load(parts.write(path))


@pytest.mark.parametrize("change", [{"shape": [2**40]}, {"shape": [2**15], "dtype": "U9999999"}, {"dtype": "O"}])
def test_an_array_cannot_claim_memory_that_the_file_does_not_pay_for(change, path):
    parts = sample_parts("ridge")
    parts.document["arrays"][0] |= change
    parts.write(path)
    tracemalloc.start()
    try:
        with pytest.raises(ModelFileError):
            soop.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_even_zeros_stay_within_the_bound():
    zeros = np.zeros(100_000)
    entries, blocks = pack_arrays([zeros])
    assert zeros.nbytes / MAX_EXPANSION <= sum(map(len, blocks)) < zeros.nbytes / 50
    np.testing.assert_array_equal(unpack_arrays(entries, memoryview(b"".join(blocks)))[0], zeros)


@pytest.mark.parametrize("n_bytes", [792, 808])
def test_a_block_must_unpack_to_exactly_its_size(n_bytes):
    (entry,), blocks = pack_arrays([np.ones(n_bytes, np.uint8)])
    with pytest.raises(ValueError, match="cannot be unpacked"):
        unpack_arrays([entry | {"shape": [800]}], memoryview(blocks[0]))


@pytest.mark.parametrize(("n_copies", "message"), [(2, "too many times over"), (1, "nested more than")])
def test_members_cannot_multiply_or_nest_without_end(n_copies, message, path):
    parts = sample_parts("voting-regressor")
    for _ in range(200):
        fields = parts.records[-1]["fields"] | {"estimators_": [{"record": len(parts.records) - 1}] * n_copies}
        fields.pop("_is_active", None)
        parts.records.append({"class": "VotingRegressor", "fields": fields})
    with pytest.raises(ValueError, match=message):
        soop.load(parts.write(path))


def test_a_record_cannot_contain_itself(path):
    parts = sample_parts("ridge")
    parts.fields("Ridge")["itself"] = {"record": 0}
    with pytest.raises(ValueError, match="a reference finds no record"):
        soop.load(parts.write(path))


def test_deep_json_is_refused(path):
    text = b"[" * 200_000
    head = (FOLDER / "ridge.soop").read_bytes()[:16] + struct.pack("<QQ", len(text), 0)
    with pytest.raises(ValueError, match="is damaged"):
        load_bytes(with_checksum(head + text), path)


def test_a_sparse_matrix_cannot_point_outside_itself(path):
    parts = sample_parts("logistic-sparsified")
    ((_, _, places, _),) = parts.fields("LogisticRegression")["coef_"].values()
    parts.arrays[places["array"]][-1] = fitted("logistic-sparsified").n_features_in_
    with pytest.raises(ValueError, match="is damaged"):
        soop.load(parts.repack().write(path))
