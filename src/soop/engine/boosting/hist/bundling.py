"""The binned table, laid out for building histograms.

A histogram costs one store for each row and feature. Features with few bins therefore share a byte, as the digits of
a mixed-radix number. Such a *bundle* is accumulated once, and its features' histograms are marginal sums of the
bundle's. Unlike in LightGBM's exclusive feature bundling, the features need not be sparse.

Bundles are stored row by row, in *bands* of up to 64. A row of a band is then about one cache line, and the
band's histograms fit in the second-level cache together.
"""

import numpy as np

from soop.engine.boosting.hist.binning import BinMapper
from soop.model.trees.bins import N_BINS
from soop.runtime.arrays import Bools, ByteTable, FloatTable, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.threads import run_blocks

LANES = 8
_BAND_BUNDLES = 64
_MIN_ROWS_PER_BIN = 48  # With fewer, taking a bundle's marginal sums costs more than bundling saves.
_CHUNK_ROWS = 256
_TASK_VALUES = 2**20


class BinnedData(Struct):
    bins: ByteTable  # [feature, row], for partitioning
    bands: ByteTable  # [band, row * band_width + bundle], for histograms
    band_width: int
    # By feature. Its digit in the bundle's byte is its bin less `min_bins`, and is worth `place_values`.
    edges: FloatTable
    n_bins: Ints
    is_categorical: Bools
    min_bins: Ints
    place_values: Ints
    histogram_offsets: Ints  # Where the feature starts in a node's histogram, followed by the end of the last.
    # The features of bundle b are `bundled_features[bundle_starts[b] : bundle_starts[b + 1]]`.
    bundled_features: Ints
    bundle_starts: Ints
    n_bundle_bins: Ints


def bundle_features(mapper: BinMapper, bins: ByteTable, n_threads: int) -> BinnedData:
    (n_features, n_rows), n_bins = bins.shape, mapper.n_bins
    max_bundle_bins = min(N_BINS, n_rows // _MIN_ROWS_PER_BIN)
    min_bins, place_values = np.zeros(n_features, np.int64), np.ones(n_features, np.int64)
    for feature in np.flatnonzero(2 * (n_bins - 1) <= max_bundle_bins).tolist():
        min_bins[feature] = bins[feature].min() > 0  # Without missing values, bin 0 needs no digit.
    radixes = (n_bins - min_bins).tolist()
    bundles, n_bundle_bins = _choose_bundles(radixes, max_bundle_bins), []
    for bundle in bundles:
        if len(bundle) == 1:
            min_bins[bundle], radixes[bundle[0]] = 0, n_bins[bundle[0]]
        product = 1
        for feature in bundle:
            place_values[feature], product = product, product * radixes[feature]
        n_bundle_bins.append(product)
    n_bands = -(-len(bundles) // _BAND_BUNDLES)
    band_width = -(-len(bundles) // n_bands)
    data = BinnedData(
        **mapper._asdict(),
        bins=bins,
        bands=np.zeros((n_bands, n_rows * band_width), np.uint8),
        band_width=band_width,
        min_bins=min_bins,
        place_values=place_values,
        histogram_offsets=np.r_[0, np.cumsum(2 * LANES * -(-n_bins // LANES))],
        bundled_features=np.array([feature for bundle in bundles for feature in bundle]),
        bundle_starts=np.cumsum([0, *map(len, bundles)]),
        n_bundle_bins=np.array(n_bundle_bins),
    )
    task_rows = _CHUNK_ROWS * max(1, _TASK_VALUES // (_CHUNK_ROWS * n_features))
    run_blocks(lambda start, stop: _fill_bands(data, start, stop), n_rows, task_rows, n_threads)
    return data


def _choose_bundles(radixes: list[int], max_bundle_bins: int) -> list[list[int]]:
    """Greedily join the largest remaining feature with as many of the smallest as fit."""
    order, bundles = sorted(range(len(radixes)), key=radixes.__getitem__), []
    smallest = 0
    while smallest < len(order):
        bundle = [order.pop()]
        product = radixes[bundle[0]]
        while smallest < len(order) and product * radixes[order[smallest]] <= max_bundle_bins:
            bundle.append(order[smallest])
            product *= radixes[order[smallest]]
            smallest += 1
        bundles.append(bundle)
    return sorted(bundles)


@jit_entry
def _fill_bands(data: BinnedData, start: int, stop: int) -> None:
    width = data.band_width
    for first in range(start, stop, _CHUNK_ROWS):
        for bundle in range(len(data.n_bundle_bins)):
            target = data.bands[bundle // width][first * width + bundle % width :]
            for index in range(data.bundle_starts[bundle], data.bundle_starts[bundle + 1]):
                feature = data.bundled_features[index]
                bins = data.bins[feature][first : min(stop, first + _CHUNK_ROWS)]
                min_bin, place_value = data.min_bins[feature], data.place_values[feature]
                for row in range(len(bins)):
                    target[row * width] += (bins[row] - min_bin) * place_value
