"""Several outputs with many classes each.

A line for every class would cost rows times classes. Instead the node's sample holds each member once per output,
sorted by that output's class, so that every class is a run of line 0. The first copy is the members themselves.
"""

import numpy as np

from soop.engine.cart.columns import row_of
from soop.engine.cart.sorting import sort_pairs
from soop.engine.cart.state import Search
from soop.engine.cart.summary import finish_tallies, set_tally, weigh_node, weigh_rows
from soop.runtime.jit.decorators import helper, inline


@helper
def summarise_copies(search: Search) -> None:
    node, pairs, members = search.node, search.pairs, search.node.own_members()
    weigh_node(node)
    amounts, edges, total, n_runs = node.amounts[0], node.edges[0], weigh_rows(node, 0, node.size), 0
    for label in range(len(node.values)):
        node.values[label] = 0.0
    n_first_runs = 0
    for output in range(node.n_copies):
        for place in range(node.size):
            pairs[place] = np.int64(node.labels[output, row_of(members[place])]) << 32 | place
        sort_pairs(pairs, node.size if output else 0, search.spare, search.counters)
        first, run_start, run_total = output * node.size, 0, 0
        for index in range(node.size):
            node.origins[first + index] = origin = row_of(pairs[index])
            amounts[first + index] = amounts[origin]
            run_total += amounts[origin]
            if index + 1 == node.size or pairs[index + 1] >> 32 != pairs[index] >> 32:
                set_tally(node, n_runs, 0, n_runs, n_runs + 1, run_total)
                node.values[pairs[index] >> 32] = run_total / total
                edges[n_runs], n_runs, run_start, run_total = first + run_start, n_runs + 1, index + 1, 0
        n_first_runs = n_first_runs or n_runs
    edges[n_runs] = node.n_copies * node.size
    node.n_runs = node.n_channels = node.weight_tally = n_runs
    node.is_pure, node.value_scale, node.value_offset = n_runs == node.n_copies, 1.0, 0.0
    set_tally(node, n_runs, 0, 0, n_first_runs, total)
    finish_tallies(node, n_runs + 1, n_first_runs, total)


@inline
def copy_keys(search: Search) -> None:
    """Give the members' keys to their copies, if there are any."""
    node, keys = search.node, search.own_keys()
    for place in range(node.size, node.n_copies * node.size):
        keys[place] = keys[node.origins[place]]
