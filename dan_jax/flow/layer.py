"""The flow as a differentiable layer.

    x(c) = argmin  t c'x - sum(log x + log(1 - x))   subject to   C x = 0

With W = t / (1 / x^2 + 1 / (1 - x)^2), implicit differentiation gives

    dx/dc = -(W - W C' (C W C')^-1 C W)

A Newton step applies the same matrix, so both go through `_project`. Work is in the type of the costs,
and in float32 at least.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from dan_jax.flow.graph import Flow, Graph
from sort_jax.runtime.numerics import usual_promotion

_CENTRING = 0.1  # Each step aims at this share of the present duality gap, until the wanted one is reached.
_BOUNDARY = 0.99  # How much of the way to a bound one step may go.
_exact_matmul = functools.partial(jnp.matmul, precision="highest")  # Accelerators would round to 16 bits.


class Solution(NamedTuple):
    flow: Flow  # 0 where padded.
    converged: jax.Array  # If False, the flow is the last iterate and its gradient is zero.
    steps: jax.Array


@functools.partial(jax.jit, static_argnames="max_steps")
@usual_promotion()
def smooth_flow(
    graph: Graph, costs: Flow, temperature: float | jax.Array | None = None, max_steps: int = 50
) -> Solution:
    """Solves one window's barrier program, differentiably in `costs`. Use `jax.vmap` for a batch.

    A cost may be a single value. The flow hardens as `temperature` rises; the default is the paper's,
    the number of variables divided by 0.1.
    """
    mask = jnp.concatenate(graph.mask)
    flat = jnp.concatenate([jnp.where(real, cost, 0) for real, cost in zip(graph.mask, costs, strict=True)])
    flat = flat.astype(jnp.promote_types(flat.dtype, jnp.float32))
    temperature = jnp.asarray(mask.sum(dtype=flat.dtype) / 0.1 if temperature is None else temperature)
    flow, converged, steps = _solve(graph, flat, temperature.astype(flat.dtype), max_steps)
    return Solution(_split(graph, flow), converged, steps)


class _Iterate(NamedTuple):
    primal: jax.Array  # (2, variables): x and 1 - x. Keeping both keeps their precision near either bound.
    dual: jax.Array  # (2, variables): the multipliers of those bounds.
    steps: jax.Array


@usual_promotion()
def _solve_forward(
    graph: Graph, costs: jax.Array, temperature: jax.Array, max_steps: int
) -> tuple[tuple[jax.Array, jax.Array, jax.Array], tuple[Graph, jax.Array, jax.Array]]:
    """Primal-dual Newton steps along the central path, to the point where primal x dual = 1 / t."""
    mask = jnp.concatenate(graph.mask)
    tolerance = jnp.finfo(costs.dtype).eps ** 0.5

    def converged(point: _Iterate) -> jax.Array:
        off_centre = jnp.abs(point.primal * point.dual * temperature - 1)
        leak = jnp.abs(_imbalance(graph, jnp.where(mask, point.primal[0], 0)))
        return jnp.all((off_centre < tolerance) | ~mask) & jnp.all(leak < tolerance)

    def weights(point: _Iterate) -> jax.Array:
        return jnp.where(mask, 1 / (point.dual / point.primal).sum(0), 0)

    def advance(values: jax.Array, change: jax.Array) -> jax.Array:
        change = jnp.where(mask, change, 0)
        return values + change * _BOUNDARY / jnp.max(-change / values, initial=_BOUNDARY)

    def step(point: _Iterate) -> _Iterate:
        primal, dual, steps = point
        target = jnp.maximum(_CENTRING * jnp.mean(primal * dual, where=mask), 1 / temperature)
        pull = target / primal - dual
        leak = _imbalance(graph, jnp.where(mask, primal[0], 0))
        change = _project(graph, weights(point), pull[0] - pull[1], leak)
        change = jnp.stack([change, -change])
        return _Iterate(advance(primal, change), advance(dual, pull - dual * change / primal), steps + 1)

    flow = _interior_flow(graph, costs.dtype)
    primal = jnp.stack([flow, 1 - flow])
    # The two multipliers differ by the cost, and steps keep that true up to node potentials.
    floor = jnp.mean(jnp.abs(costs), where=mask) + 1 / temperature
    start = _Iterate(primal, jax.nn.relu(jnp.stack([costs, -costs])) + floor, jnp.int32(0))
    end = jax.lax.while_loop(lambda point: ~converged(point) & (point.steps < max_steps), step, start)
    done = converged(end)
    return (jnp.where(mask, end.primal[0], 0), done, end.steps), (graph, weights(end), done)


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def _solve(
    graph: Graph, costs: jax.Array, temperature: jax.Array, max_steps: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    return _solve_forward(graph, costs, temperature, max_steps)[0]


@usual_promotion()
def _solve_backward(
    max_steps: int, saved: tuple[Graph, jax.Array, jax.Array], cotangents: tuple[jax.Array, ...]
) -> tuple[None, jax.Array, None]:
    graph, weights, converged = saved
    return None, jnp.where(converged, -_project(graph, weights, cotangents[0], 0.0), 0), None


_solve.defvjp(_solve_forward, _solve_backward)


def _split(graph: Graph, flat: jax.Array) -> Flow:
    links = len(graph.link_mask)
    return Flow(flat[:links], *flat[links:].reshape(3, len(graph.node_mask)))


def _imbalance(graph: Graph, flat: jax.Array) -> jax.Array:
    """C x: the flow that each node gains at its start (row 0) and at its end (row 1)."""
    link, det, enter, leave = _split(graph, flat)
    return jnp.stack([(enter - det).at[graph.targets].add(link), (det - leave).at[graph.sources].add(-link)])


def _interior_flow(graph: Graph, dtype: jnp.dtype) -> jax.Array:
    """A conserved flow strictly between 0 and 1: half a unit through each node, under half of it linked."""
    half, real = jnp.full(len(graph.node_mask), 0.5, dtype), graph.link_mask.astype(dtype)
    outgoing, incoming = half.at[graph.sources].add(real), half.at[graph.targets].add(real)
    link = 0.4 / jnp.maximum(outgoing[graph.sources], incoming[graph.targets])
    enter, leave = half.at[graph.targets].add(-link * real), half.at[graph.sources].add(-link * real)
    return jnp.concatenate([link, half, enter, leave])


def _project(graph: Graph, weights: jax.Array, force: jax.Array, leak: jax.Array | float) -> jax.Array:
    """Returns W (force - C' y), for the potentials y that make its imbalance cancel `leak`.

    C W C' is the Laplacian of a bipartite graph of node starts and ends. Eliminating the starts leaves
    one Cholesky factor whose side is the number of nodes, of a matrix built from positive sums alone.
    """
    link, det, enter, leave = _split(graph, weights)
    enter, leave = jnp.where(graph.node_mask, enter, 1), jnp.where(graph.node_mask, leave, 1)
    at_start, at_end = _imbalance(graph, weights * force) + leak

    coupling = jnp.diag(det).at[graph.sources, graph.targets].add(link)  # Ends by starts.
    degree = enter + coupling.sum(0)
    share = coupling / degree
    between = jnp.where(jnp.eye(len(det), dtype=bool), 0, _exact_matmul(share, coupling.T))
    diagonal = between.sum(1) + leave + _exact_matmul(share, enter)
    # The margin keeps rounding from making the matrix indefinite when the flow is nearly integral.
    laplacian = jnp.diag(diagonal * (1 + 8 * jnp.finfo(weights.dtype).eps)) - between
    factor = jax.lax.linalg.cholesky(laplacian, symmetrize_input=False)
    ends = jax.scipy.linalg.cho_solve((factor, True), at_end + _exact_matmul(share, at_start))
    starts = at_start / degree + _exact_matmul(ends, share)

    drop = jnp.concatenate([starts[graph.targets] - ends[graph.sources], ends - starts, starts, -ends])
    return weights * (force - drop)
