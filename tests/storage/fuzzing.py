"""Altered model files with the right checksum. Each must be refused, or else be safe to use.

For a longer hunt than the tests': NUMBA_BOUNDSCHECK=1 python -m tests.storage.fuzzing FIRST_SEED STOP_SEED [NAME ...]
"""

import copy
import json
import random
import sys
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import soop
from soop.storage.blocks import pack_arrays, unpack_arrays
from soop.storage.classes import CLASSES
from soop.storage.errors import ModelFileError
from soop.storage.frame import read_frame, write_frame
from soop.storage.migrations import current_version
from soop.storage.values import CODECS
from tests.storage.make_fixtures import folder_of
from tests.storage.samples import SAMPLES, answers, table

WHOLE_NUMBERS = (-(2**63), -2, -1, 0, 1, 2, 3, 4, 5, 8, 17, 64, 255, 2**16, 2**31 - 1, 2**32 - 1, 2**40, 2**63 - 1)
NUMBERS = (*WHOLE_NUMBERS, 0.5, -0.5, 1e308, -1e308, 5e-324)
VALUES = (*NUMBERS, 10**30, None, True, False, "", "x", "linear", "stored", "text", [], {}, [0], {"float": ["nan"]})
FIELDS = ("_views", "_binned", "_terms", "predict", "_check_loaded", "_rules", "__class__", "classes_", "n_classes_")


class Parts:
    """A model file, taken apart."""

    def __init__(self, path):
        with open(path, "rb") as file:
            self.version, text, blocks = read_frame(file)
        self.document, self.blocks = json.loads(text), [bytearray(blocks)]
        self.records, self.arrays = self.document["records"], unpack_arrays(self.document["arrays"], blocks)

    def fields(self, name):
        return next(record["fields"] for record in self.records if record["class"] == name)

    def array(self, name, field):
        return self.arrays[self.fields(name)[field]["array"]]

    def repack(self):
        self.document["arrays"], self.blocks = pack_arrays(self.arrays)
        return self

    def write(self, path):
        with open(path, "wb") as file:
            write_frame(file, self.version, self.document, self.blocks)
        return path


def sample_parts(name):
    return Parts(folder_of(current_version()) / f"{name}.soop")


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _alter_json(tree, parts, draw):
    places = list(_places(tree))
    holder, key = draw.choice(places)
    other_holder, other_key = draw.choice(places)
    choices = [draw.choice(VALUES), other_holder[other_key], {draw.choice(list(CODECS)): [holder[key]]}]
    choices += [{"array": draw.randrange(len(parts.arrays))}, {"record": draw.randrange(len(parts.records))}]
    choices += [holder[key] + draw.choice((-1, 1))] * 4 if type(holder[key]) is int else []
    choices += [draw.choice(list(CLASSES))] * 8 if key == "class" else []
    if (action := draw.random()) < 0.12:
        del holder[key]
    elif action < 0.2:
        value = copy.deepcopy(draw.choice(choices))
        holder.append(value) if isinstance(holder, list) else holder.update({draw.choice(FIELDS): value})
    else:
        holder[key] = copy.deepcopy(draw.choice(choices))


def alter_record(parts, draw):
    _alter_json(parts.records, parts, draw)


def alter_entry(parts, draw):
    _alter_json(parts.document["arrays"], parts, draw)


def alter_block(parts, draw):
    parts.blocks[0][draw.randrange(len(parts.blocks[0]))] = draw.randrange(256)


def alter_item(parts, draw):
    arrays = [array for array in parts.arrays if array.size]
    array = draw.choices(arrays, [6 if array.dtype.names else 1 for array in arrays])[0]
    array = array[draw.choice(array.dtype.names)] if array.dtype.names else array
    place = tuple(map(draw.randrange, array.shape))
    if array.dtype.kind in "iuf" and draw.random() < 0.6:
        array[place] = np.array(draw.choice((*NUMBERS, np.nan, np.inf))).astype(array.dtype)
    else:
        raw = bytearray(np.array(array[place], array.dtype).tobytes())
        raw[draw.choice((0, draw.randrange(len(raw))))] ^= 1 << draw.randrange(8)
        array[(*place, ...)] = np.frombuffer(raw, array.dtype).reshape(())
    parts.repack()


def alter_form(parts, draw):
    index = draw.randrange(len(parts.arrays))
    array = np.atleast_1d(parts.arrays[index])
    forms = [array[:-1], array[:0], array[..., :-1], array[..., :0], array[None], array.T, array.ravel()]
    forms += [np.concatenate([array, array]), np.concatenate([array, array], axis=-1), array[::-1]]
    if array.dtype.kind in "biuf":
        forms += [array.astype(dtype) for dtype in ("?", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "U3", "m8[s]")]
    parts.arrays[index] = np.array(draw.choice(forms), order=draw.choice("CCF"))
    parts.repack()


ALTERATIONS = (alter_record, alter_item, alter_form, alter_entry, alter_block)


def _use(model, name):
    """Many rows as well as few, since they take other kernels. The model may well refuse the table."""
    for n_rows in (5, 3000) if name.startswith(("boosting", "histogram", "adaboost")) else (70,):
        with suppress(ValueError):
            answers(model, name, range(n_rows))
    if name.startswith("histogram") and SAMPLES[name][1] == "numbers":  # and so does one row after another
        with suppress(ValueError):
            for row in table("numbers", range(110)):
                model.predict(row[None])
    if getattr(model, "n_features_in_", 0) < 10**6:
        members = getattr(model, "estimators_", [model]) if "voting" not in name else []
        for member in np.ravel(members) if isinstance(members, np.ndarray) else members:
            getattr(member, "feature_importances_", None)


def try_altered(name, seed, path):
    """Returns "refused" or "used". Anything else that happens is a fault."""
    parts, draw = sample_parts(name), random.Random(f"{name} {seed}")
    with warnings.catch_warnings(action="ignore"):
        alter = draw.choices(ALTERATIONS, (8, 6, 4, 1, 1))[0]
        for _ in range(draw.choice((1, 1, 2)) if alter in (alter_item, alter_block) else 1):
            alter(parts, draw)
        try:
            model = soop.load(parts.write(path))
        except ModelFileError:
            return "refused"
        _use(model, name)
    return "used"


if __name__ == "__main__":
    outcomes = Counter()
    with TemporaryDirectory() as folder:
        for seed in range(int(sys.argv[1]), int(sys.argv[2])):
            for name in sys.argv[3:] or SAMPLES:
                try:
                    outcomes[try_altered(name, seed, Path(folder, "model.soop"))] += 1
                except Exception as error:
                    outcomes["FAULT"] += 1
                    print(f"{name}, seed {seed}: {error!r:.160}", flush=True)
    print(dict(outcomes))
