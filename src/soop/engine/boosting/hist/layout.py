"""The binned table arranged for counting.

Counting costs one store for each row and column. Columns with few codes therefore share a byte, as the digits
of a number: such a bundle is counted once, and its columns' histograms are sums over the bundle's. Bundles lie
row by row, in bands whose histograms fit the cache together.
"""

import numpy as np

from soop.engine.boosting.hist.binning import BinnedTable
from soop.model.trees.bins import N_BINS
from soop.runtime.arrays import Bools, ByteTable, FloatTable, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.threads import run_blocks

LANES = 8
BAND_BUNDLES = 32
_ROWS_PER_CELL = 48  # with fewer, summing a bundle's cells costs more than counting its columns apart
_TILE_ROWS = 256
_TASK_VALUES = 2**20


class Layout(Struct):
    columns: ByteTable
    cuts: FloatTable
    n_codes: Ints
    is_categorical: Bools
    starts: Ints  # of each column in a node's histogram, and their end
    bands: ByteTable
    band_width: int
    # By bundle, with a last entry for the end of `members`:
    first_members: Ints
    n_cells: Ints
    members: Ints
    # By column. Its digit is its code less `lowest`, and counts `place_values` in the bundle's byte.
    lowest: Ints
    place_values: Ints


def arrange(table: BinnedTable, n_threads: int) -> Layout:
    (cuts, n_codes, is_categorical), codes = table
    n_columns, n_rows = codes.shape
    most_cells = min(N_BINS, n_rows // _ROWS_PER_CELL)
    lowest, place_values = np.zeros(n_columns, np.int64), np.ones(n_columns, np.int64)
    for column in np.flatnonzero(2 * (n_codes - 1) <= most_cells).tolist():
        lowest[column] = codes[column].min() > 0
    sizes = (n_codes - lowest).tolist()
    bundles, n_cells = _bundle(sizes, most_cells), []
    for bundle in bundles:
        if len(bundle) == 1:
            lowest[bundle], sizes[bundle[0]] = 0, n_codes[bundle[0]]
        product = 1
        for column in bundle:
            place_values[column], product = product, product * sizes[column]
        n_cells.append(product)
    n_bands = -(-len(bundles) // BAND_BUNDLES)
    band_width = -(-len(bundles) // n_bands)
    layout = Layout(
        columns=codes,
        cuts=cuts,
        n_codes=n_codes,
        is_categorical=is_categorical,
        starts=np.r_[0, np.cumsum(2 * LANES * -(-n_codes // LANES))],
        bands=np.zeros((n_bands, n_rows * band_width + 3), np.uint8),  # they are read four bytes at a time
        band_width=band_width,
        first_members=np.cumsum([0, *map(len, bundles)]),
        n_cells=np.array(n_cells),
        members=np.array([column for bundle in bundles for column in bundle]),
        lowest=lowest,
        place_values=place_values,
    )
    task_rows = _TILE_ROWS * max(1, _TASK_VALUES // (_TILE_ROWS * n_columns))
    run_blocks(lambda start, stop: _fill_bands(layout, start, stop), n_rows, task_rows, n_threads)
    return layout


def _bundle(sizes: list[int], most_cells: int) -> list[list[int]]:
    """The largest column left takes in the smallest while they fit."""
    order, bundles = sorted(range(len(sizes)), key=sizes.__getitem__), []
    smallest = 0
    while smallest < len(order):
        bundle = [order.pop()]
        product = sizes[bundle[0]]
        while smallest < len(order) and product * sizes[order[smallest]] <= most_cells:
            bundle.append(order[smallest])
            product *= sizes[order[smallest]]
            smallest += 1
        bundles.append(bundle)
    return sorted(bundles)


@jit_entry
def _fill_bands(layout: Layout, start: int, stop: int) -> None:
    width = layout.band_width
    for first in range(start, stop, _TILE_ROWS):
        for bundle in range(len(layout.n_cells)):
            target = layout.bands[bundle // width][first * width + bundle % width :]
            for member in range(layout.first_members[bundle], layout.first_members[bundle + 1]):
                column = layout.members[member]
                codes = layout.columns[column][first : min(stop, first + _TILE_ROWS)]
                lowest, place_value = layout.lowest[column], layout.place_values[column]
                for row in range(len(codes)):
                    target[row * width] += (codes[row] - lowest) * place_value
