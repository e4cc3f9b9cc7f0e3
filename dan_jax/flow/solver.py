"""The exact minimum-cost flow, as a sparse matching.

Start from every node being a track of its own. A link i -> j then gains out[i] + in[j] - link, and
dropping node i gains in[i] + det[i] + out[i]. A link uses the end of i and the start of j, and dropping
i uses both the end and the start of i. The best flow is so the best matching of ends to starts.
"""

import itertools

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.sparse import csgraph

# SciPy's matching takes time quadratic in its rows, so independent parts go to it in groups of this size.
_GROUP_ROWS = 400
_WORTH_PRUNING = 2000  # Edges. Fewer go straight to SciPy.


def solve(
    sources: np.ndarray,
    targets: np.ndarray,
    link_costs: ArrayLike,
    det_costs: ArrayLike,
    in_costs: ArrayLike = 0.0,
    out_costs: ArrayLike = 0.0,
) -> np.ndarray:
    """Returns each node's track in the cheapest set of disjoint paths, or -1 for an unused node.

    `det_costs` has one entry for each node; the other costs may be single values. Links are distinct
    and go forward in time. Tracks count from 0 in the order of their first nodes. A node that costs
    exactly nothing alone is kept.
    """
    det_costs = np.asarray(det_costs, np.float64)
    in_costs, out_costs = (np.zeros_like(det_costs) + costs for costs in (in_costs, out_costs))
    nodes = np.arange(len(det_costs))
    gains = np.concatenate([out_costs[sources] + in_costs[targets] - link_costs, in_costs + det_costs + out_costs])
    ends, starts = match(np.concatenate([sources, nodes]), np.concatenate([targets, nodes]), gains)

    previous = np.full(len(nodes), -1)
    previous[starts] = ends
    return paths(previous)


def paths(previous: np.ndarray) -> np.ndarray:
    """Each node's path, counting from 0 by first nodes. `previous` is -1 at a path's start.

    A node that is its own `previous` is unused, and gets -1.
    """
    is_head = previous < 0
    heads = np.where(is_head, np.arange(len(previous)), previous)
    for _ in range(len(previous).bit_length()):  # Each pass doubles how far back a node looks.
        heads, nearer = heads[heads], heads
        if (heads == nearer).all():
            break
    return np.where(is_head, np.cumsum(is_head) - 1, -1)[heads]


def match(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows and columns of the matching with the largest total gain, among distinct edges."""
    useful = np.flatnonzero(gains > 0)
    rows, columns, gains = rows[useful], columns[useful], gains[useful]
    found = [(rows[:0], columns[:0])]
    while len(gains) > _WORTH_PRUNING:
        # An edge that outweighs its two best rivals together is in every best matching.
        sure = gains > _best_rival(rows, gains) + _best_rival(columns, gains)
        found.append((rows[sure], columns[sure]))
        left = np.flatnonzero(~(np.isin(rows, found[-1][0]) | np.isin(columns, found[-1][1])))
        rows, columns, gains = rows[left], columns[left], gains[left]
        if len(left) > 0.8 * len(sure):
            break
    if len(gains):
        found += [_match_group(rows[part], columns[part], gains[part]) for part in _groups(rows, columns)]
    matched_rows, matched_columns = zip(*found, strict=True)
    return np.concatenate(matched_rows), np.concatenate(matched_columns)


def _best_rival(owners: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """For an owner's only best edge, the gain of its runner-up. For other edges, at least their own."""
    best, second = np.zeros((2, owners.max() + 1))
    np.maximum.at(best, owners, gains)
    leads = gains == best[owners]
    np.maximum.at(second, owners, np.where(leads, 0, gains))
    second = np.where(np.bincount(owners, leads) > 1, best, second)
    return np.where(leads, second[owners], gains)


def _groups(rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray] | list[slice]:
    """Splits edges into groups that share no row or column."""
    if np.ptp(rows) < _GROUP_ROWS:
        return [slice(None)]
    (_, rows), (_, columns) = _renumber(rows), _renumber(columns)
    row_count = rows.max() + 1
    size = row_count + columns.max() + 1
    graph = scipy.sparse.csr_array((np.ones(len(rows)), (rows, row_count + columns)), shape=(size, size))
    component = csgraph.connected_components(graph, directed=False)[1]
    group = (np.cumsum(np.bincount(component[:row_count])) // _GROUP_ROWS)[component[rows]]
    order = np.argsort(group, kind="stable")
    bounds = [0, *np.flatnonzero(np.diff(group[order])) + 1, len(order)]
    return [order[start:stop] for start, stop in itertools.pairwise(bounds)]


def _match_group(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (row_names, rows), (column_names, columns) = _renumber(rows), _renumber(columns)
    height, width = len(row_names), len(column_names)
    # SciPy matches every row and reads a zero as no edge: each row gets a spare column, and costs a shift.
    spare = np.arange(height)
    rows, columns = np.concatenate([rows, spare]), np.concatenate([columns, width + spare])
    costs = 2 * gains.max() - np.concatenate([gains, np.zeros(height)])
    order = np.argsort(rows, kind="stable")
    bounds = np.searchsorted(rows[order], np.arange(height + 1))
    graph = scipy.sparse.csr_array((costs[order], columns[order], bounds), shape=(height, width + height))
    chosen = csgraph.min_weight_full_bipartite_matching(graph)[1]
    return row_names[chosen < width], column_names[chosen[chosen < width]]


def _renumber(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, without a sort."""
    lowest = names.min()
    present = np.bincount(names - lowest) > 0
    return np.flatnonzero(present) + lowest, (np.cumsum(present) - 1)[names - lowest]
