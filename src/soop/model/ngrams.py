"""Hashed word and character n-grams with TF-IDF weights, and a linear model on them.

The n-grams are read straight from the UTF-8 bytes of an Arrow string array, so no Python string is made and no
tokenizer is needed. Each is hashed to one of ``2 ** n_bits`` buckets: words and pairs of words to the lower half, and
runs of characters to the upper half. A bucket that a cell holds ``tf`` times gets the value ``(1 + log(tf)) * idf``,
and each half of a row is then scaled to unit length. The result is a CSR matrix of shape (n_cells, n_kept_buckets).

See Weinberger et al., "Feature hashing for large scale multitask learning", ICML 2009.
"""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from soop.compat.arrow import nfkc
from soop.runtime.arrays import Bytes, Float32s, Float32Table, FloatTable, Int32s, Ints, read_only
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.parallel.threads import run_tasks, thread_count

MAX_BITS, MAX_CHARACTERS = 20, 5
MAX_CELL_BYTES = 20_000  # the rest of a longer cell is not read
_MIN_BITS = 10
_BLOCK_BYTES = 2**19
_SPACE = 32
_LOW_BITS = 2**32 - 1
# Stored models depend on these, so they can never change.
_MULTIPLIER, _WORD_SEED, _CELL_SEED, _CHARACTER_SEED = 0x2C1B3C6D, 1, 2, 3


@inline
def _extended(key: int, value: int) -> int:
    """The 32-bit hash of a sequence, given the hash `key` of all but its last value."""
    key = ((key ^ value) * _MULTIPLIER + 1) & _LOW_BITS
    return key ^ (key >> 15)


@inline
def _is_in_word(point: int) -> bool:
    """Letters and digits are, and so is anything outside ASCII but the usual punctuation, symbols and emoji."""
    if point < 0xC0:
        return 97 <= point <= 122 or 48 <= point <= 57
    return not (0x2000 <= point < 0x2C00 or 0x3000 <= point < 0x3040 or 0x1F000 <= point < 0x1FB00)


@inline
def _decode(text: Bytes, points: Int32s) -> int:
    """Write the code points between two spaces, with each run of white space as one space. Return their number."""
    points[0], n_points = _SPACE, 1
    for index in range(len(text)):
        byte = text[index]
        if byte >= 0xC0:
            points[n_points] = byte & (0x1F if byte < 0xE0 else 0x0F if byte < 0xF0 else 0x07)
            n_points += 1
        elif byte >= 0x80:
            points[n_points - 1] = (points[n_points - 1] << 6) | (byte & 0x3F)
        elif byte > _SPACE or points[n_points - 1] != _SPACE:
            points[n_points] = max(byte, _SPACE)
            n_points += 1
    if points[n_points - 1] != _SPACE:
        points[n_points] = _SPACE
        n_points += 1
    return n_points


@inline
def _word_keys(points: Int32s, keys: Int32s, half: int) -> int:
    """Write the buckets of each word, each pair of neighbours and the whole cell. A symbol is a word of its own."""
    n_keys, word, previous, cell = 0, _WORD_SEED, _WORD_SEED, _CELL_SEED
    for index in range(1, len(points) - 1):
        point = points[index]
        cell = _extended(cell, point)
        if point != _SPACE:
            word = _extended(word, point)
            if not (_is_in_word(point) and _is_in_word(points[index + 1])):
                keys[n_keys] = word & (half - 1)
                keys[n_keys + 1] = _extended(_extended(previous, 0), word) & (half - 1)
                n_keys, previous, word = n_keys + 2, word, _WORD_SEED
    keys[n_keys] = cell & (half - 1)
    return n_keys + 1


@jit_entry
def _count_ngrams(
    text: Bytes,
    offsets: Ints,
    n_characters: int,
    points: Int32s,
    keys: Int32s,
    places: Int32s,
    indptr: Int32s,
    indices: Int32s,
    counts: Float32s,
) -> None:
    """Fill a CSR matrix of counts. `places` starts as zeros, and holds 1 plus the latest entry of each bucket."""
    bounds, found, latest, buckets, values = span(offsets), span(keys), span(places), span(indices), span(counts)
    half, n_entries = len(places) // 2, 0
    for row in range(len(offsets) - 1):
        stop, first_entry = min(bounds[row + 1], bounds[row] + MAX_CELL_BYTES), n_entries
        cell = span(points)[: _decode(span(text)[bounds[row] : stop], span(points))]
        n_keys = _word_keys(cell, found, half)
        for start in range(len(cell) - 1):
            key = _CHARACTER_SEED
            for index in range(start, min(start + n_characters, len(cell))):
                key = _extended(key, cell[index])
                found[n_keys] = half + (key & (half - 1))
                n_keys += 1
        for index in range(n_keys):
            bucket = found[index]
            if latest[bucket] > first_entry:
                values[latest[bucket] - 1] += 1
            else:
                buckets[n_entries], values[n_entries] = bucket, 1
                n_entries += 1
                latest[bucket] = n_entries
        span(indptr)[row + 1] = n_entries


@jit_entry
def _weigh(columns: Int32s, idf: Float32s, indptr: Int32s, indices: Int32s, counts: Float32s) -> None:
    """Turn counts by bucket into TF-IDF by column, in place. `columns` has 1 plus each bucket's column, or 0."""
    bounds, places, values = span(indptr), span(indices), span(counts)
    half, entry, n_kept = len(columns) // 2, 0, 0
    for row in range(len(indptr) - 1):
        for end_of_half in (half, 2 * half):  # A row's words come before its characters.
            first, squares = n_kept, 0.0
            while entry < bounds[row + 1] and places[entry] < end_of_half:
                column, count = span(columns)[places[entry]] - 1, values[entry]
                entry += 1
                if column >= 0:
                    value = span(idf)[column] * (1 + math.log(count) if count > 1 else 1.0)
                    places[n_kept], values[n_kept] = column, value
                    n_kept, squares = n_kept + 1, squares + value * value
            for kept in range(first, n_kept):
                values[kept] /= math.sqrt(squares)
        bounds[row + 1] = n_kept


@jit_entry
def _add_products(indptr: Int32s, indices: Int32s, values: Float32s, table: Float32Table, sums: Float32Table) -> None:
    """Add a CSR matrix times `table` to `sums`.

    SciPy fuses each multiplication with its addition on Arm but not on x86, so a stored model's scores would differ.
    """
    bounds = span(indptr)
    for row in range(len(sums)):
        own = span(sums)[row]
        for entry in range(bounds[row], bounds[row + 1]):
            value, factors = span(values)[entry], span(table)[span(indices)[entry]]
            for score in range(len(own)):
                own[score] += value * factors[score]


def _blocks(cells: pa.Array) -> list[pa.Array]:
    """Runs of cells of about equal size. A missing cell becomes an empty one."""
    cells = cells.cast(pa.large_string()).fill_null("")
    ends = np.cumsum(np.asarray(pc.binary_length(cells)) + 8) // _BLOCK_BYTES
    edges = [0, *(np.flatnonzero(np.diff(ends)) + 1).tolist(), len(cells)]
    return [cells[edges[index] : edges[index + 1]] for index in range(len(edges) - 1)]


def _counts(cells: pa.Array, n_characters: int, n_bits: int) -> csr_array:
    """How often each cell holds each bucket, ignoring case and Unicode form."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = nfkc(cells)
    cells = pc.utf8_lower(cells)
    _, offset_buffer, text_buffer = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[cells.offset : cells.offset + len(cells) + 1].copy()
    sizes, keys_per_byte = np.minimum(np.diff(offsets), MAX_CELL_BYTES) + 2, n_characters + 2
    longest, capacity = sizes.max(initial=0), sizes.sum() * keys_per_byte
    indptr, indices, counts = np.zeros(len(cells) + 1, np.int32), np.empty(capacity, np.int32), np.empty(capacity, "f4")
    work = np.empty(longest, np.int32), np.empty(longest * keys_per_byte, np.int32), np.zeros(2**n_bits, np.int32)
    _count_ngrams(
        read_only(np.frombuffer(text_buffer, np.uint8)), offsets, n_characters, *work, indptr, indices, counts
    )
    return csr_array((counts[: indptr[-1]], indices[: indptr[-1]], indptr), (len(cells), 2**n_bits))


class Vectorizer(NamedTuple):
    """The map from cells of text to TF-IDF vectors. It does not use the target."""

    n_characters: int  # in the longest run of characters; with 0 there are only words
    n_bits: int
    buckets: Int32s  # the bucket of each output column, in rising order
    idf: Float32s

    @classmethod
    def learn(cls, cells: pa.Array, n_characters: int, max_buckets: int) -> tuple["Vectorizer", csr_array]:
        """Keep the commonest buckets that two cells or more hold. Return the vectorizer and these cells' vectors."""
        n_bytes = pc.sum(pc.binary_length(cells), min_count=0).as_py()
        n_bits, blocks = min(MAX_BITS, _MIN_BITS + n_bytes.bit_length() // 2 + 1), _blocks(cells)
        counts = run_tasks(lambda index: _counts(blocks[index], n_characters, n_bits), len(blocks), thread_count())
        n_cells = np.zeros(2**n_bits, np.int64)
        for block in counts:
            n_cells += np.bincount(block.indices, minlength=len(n_cells))
        buckets = np.flatnonzero(n_cells > 1)
        if len(buckets) > max_buckets:
            buckets = np.sort(buckets[np.argsort(-n_cells[buckets], kind="stable")[:max_buckets]])
        idf = 1 + np.log((1 + len(cells)) / (1 + n_cells[buckets]))
        vectorizer = cls(n_characters, n_bits, buckets.astype(np.int32), idf.astype(np.float32))
        columns = vectorizer._columns()
        vectors = run_tasks(lambda index: vectorizer._weighed(counts[index], columns), len(blocks), thread_count())
        return vectorizer, vstack(vectors, format="csr")

    def products(self, cells: pa.Array, coefficients: Float32Table) -> Float32Table:
        """The cells' vectors times `coefficients`, computed block by block so that the vectors are never all held."""
        blocks, columns, table = _blocks(cells), self._columns(), read_only(np.ascontiguousarray(coefficients))

        def product(index: int) -> Float32Table:
            vectors = self._weighed(_counts(blocks[index], self.n_characters, self.n_bits), columns)
            sums = np.zeros((vectors.shape[0], table.shape[1]), np.float32)
            _add_products(vectors.indptr, vectors.indices, vectors.data, table, sums)
            return sums

        return np.concatenate(run_tasks(product, len(blocks), thread_count()))

    def is_sound(self) -> bool:
        """Whether the kernels can trust it, as they must in a loaded model."""
        has_sizes = 0 <= self.n_characters <= MAX_CHARACTERS and _MIN_BITS <= self.n_bits <= MAX_BITS
        if not has_sizes or len(self.buckets) != len(self.idf):
            return False
        return bool(((self.buckets >= 0) & (self.buckets < 2**self.n_bits) & (self.idf >= 1)).all())

    def _columns(self) -> Int32s:
        columns = np.zeros(2**self.n_bits, np.int32)
        columns[self.buckets] = np.arange(1, len(self.buckets) + 1)
        return columns

    def _weighed(self, counts: csr_array, columns: Int32s) -> csr_array:
        """This overwrites `counts`."""
        indptr, indices, values = counts.indptr, counts.indices, counts.data
        _weigh(columns, read_only(self.idf), indptr, indices, values)
        return csr_array((values[: indptr[-1]], indices[: indptr[-1]], indptr), (len(indptr) - 1, len(self.idf)))


class NgramModel(NamedTuple):
    """Linear scores of a column of text: ``vectors @ coefficients``."""

    vectorizer: Vectorizer
    names: list[str]  # of the scores
    coefficients: Float32Table  # (n_kept_buckets, n_scores)

    @classmethod
    def blank(cls, names: list[str]) -> "NgramModel":
        """A model whose scores are all 0, which holds the place of one that is yet to be fitted."""
        vectorizer = Vectorizer(0, _MIN_BITS, np.empty(0, np.int32), np.empty(0, np.float32))
        return cls(vectorizer, names, np.empty((0, len(names)), np.float32))

    def scores(self, cells: pa.Array) -> FloatTable:
        """The scores, of shape (n_cells, n_scores). Each distinct cell is read once."""
        if not len(self.coefficients):
            return np.zeros((len(cells), len(self.names)))
        encoded = cells.dictionary_encode(null_encoding="encode")
        scores = self.vectorizer.products(encoded.dictionary, self.coefficients)
        return scores[np.asarray(encoded.indices)].astype(np.float64)

    def is_sound(self) -> bool:
        has_shape = self.coefficients.shape == (len(self.vectorizer.idf), len(self.names))
        return has_shape and self.vectorizer.is_sound() and bool(np.isfinite(self.coefficients).all())
