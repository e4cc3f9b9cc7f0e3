import pathlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from dan_jax.flow.graph import Flow, Graph, pad
from dan_jax.flow.layer import smooth_flow

NODES, LINKS = 24, 160


def padded(problem, dtype=np.float32, nodes=NODES, links=LINKS):
    graph = Graph.padded(problem.sources, problem.targets, len(problem.first), nodes, links)
    costs = map(pad, problem.costs, (links, nodes, nodes, nodes), strict=True)
    # Whatever the padding holds must not matter.
    return graph, Flow(
        *(np.where(real, cost, np.nan).astype(dtype) for real, cost in zip(graph.mask, costs, strict=True))
    )


def real(graph, flow):
    return np.concatenate(flow)[np.concatenate(graph.mask)]


@jax.jit
def solve_and_differentiate(graph, costs, temperature):
    """The loss is the sum of squares, so its gradient in the flow is 2 x."""

    def loss(costs):
        solution = smooth_flow(graph, costs, temperature)
        return jnp.sum(jnp.concatenate(solution.flow) ** 2), solution

    (value, solution), gradient = jax.value_and_grad(loss, has_aux=True)(costs)
    return value, solution, gradient


@pytest.mark.parametrize("temperature", [1.0, 30.0, 2000.0])
@pytest.mark.parametrize("seed", range(3))
def test_gradient_is_the_papers_null_space_formula(program, seed, temperature):
    problem = program(seed, 20)
    with jax.enable_x64():
        graph, costs = padded(problem, np.float64)
        _, solution, gradient = jax.device_get(solve_and_differentiate(graph, costs, temperature))
    x, basis = real(graph, solution.flow), scipy.linalg.null_space(problem.conservation)
    slope = temperature * np.concatenate(problem.costs) - 1 / x + 1 / (1 - x)
    np.testing.assert_allclose(basis.T @ slope, 0, atol=1e-6 * temperature)
    np.testing.assert_allclose(problem.conservation @ x, 0, atol=1e-8)

    hessian = basis.T @ np.diag(1 / x**2 + 1 / (1 - x) ** 2) @ basis
    expected = -temperature * basis @ np.linalg.solve(hessian, basis.T @ (2 * x))
    np.testing.assert_allclose(real(graph, gradient), expected, atol=1e-6 * np.abs(expected).max())

    _, single, gradient = solve_and_differentiate(*padded(problem), temperature)
    assert single.converged
    assert gradient.link.dtype == np.float32
    np.testing.assert_allclose(real(graph, gradient), expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize("temperature", [1.0, 30.0])
def test_gradient_matches_finite_differences(program, temperature):
    with jax.enable_x64():
        graph, costs = padded(program(3, 12), np.float64)
        gradient = solve_and_differentiate(graph, costs, temperature)[2]
        for part, mask in enumerate(graph.mask):
            for index in np.flatnonzero(mask):
                losses = []
                for nudge in (1e-4, -1e-4):
                    moved = jax.tree.map(np.copy, costs)
                    moved[part][index] += nudge
                    losses.append(float(solve_and_differentiate(graph, moved, temperature)[0]))
                slope = (losses[0] - losses[1]) / 2e-4
                assert np.asarray(gradient[part])[index] == pytest.approx(slope, abs=1e-4, rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_solution_tends_to_the_linear_programs(program, seed):
    problem = program(seed, 20)
    graph, costs = padded(problem)
    errors, optimum = [], problem.optimum().x
    for temperature in (1e0, 1e2, 1e4, 1e6):
        solution = solve_and_differentiate(graph, costs, temperature)[1]
        assert solution.converged
        errors.append(np.abs(real(graph, solution.flow) - optimum).mean())
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-4
    assert not jax.config.jax_enable_x64


def test_a_batch_with_more_padding_equals_single_windows(program):
    problems = [program(0, 20), program(1, 5), program(2, 4, frames=1), program(3, 0)]
    batch = jax.tree.map(lambda *rows: np.stack(rows), *(padded(each, nodes=30, links=200) for each in problems))
    _, solutions, gradients = jax.vmap(solve_and_differentiate, (0, 0, None))(*batch, 10.0)
    assert solutions.converged.all()
    for index, problem in enumerate(problems):
        graph, costs = padded(problem)
        _, solution, gradient = solve_and_differentiate(graph, costs, 10.0)
        wide, *results = jax.tree.map(lambda rows: rows[index], (batch[0], solutions.flow, gradients))  # noqa: B023
        for batched, alone in zip(results, (solution.flow, gradient), strict=True):
            np.testing.assert_allclose(real(wide, batched), real(graph, alone), atol=1e-4)
            assert not np.concatenate(batched)[~np.concatenate(wide.mask)].any()


def test_a_lone_node_at_the_papers_temperature_has_the_closed_form():
    graph = Graph.padded(np.zeros(0, int), np.zeros(0, int), 1, nodes=1, links=0)
    flow = smooth_flow(graph, Flow(0.0, np.float32([-0.3]), 0.1, 0.1)).flow
    pull = (3 / 0.1) * -0.1 / 3  # Three variables move together.
    assert flow.det[0] == pytest.approx(2 / (pull + 2 + np.sqrt(pull**2 + 4)), abs=1e-4)


def test_failure_is_reported_and_gives_no_gradient(program):
    graph, costs = padded(program(0, 20))
    costs.det[0] = np.nan
    _, solution, gradient = solve_and_differentiate(graph, costs, 10.0)
    assert not solution.converged
    assert solution.steps == 50
    assert not np.concatenate(gradient).any()


def test_the_manuals_example_runs():
    manual = (pathlib.Path(__file__).parents[2] / "docs" / "flow.md").read_text(encoding="utf-8")
    names = {}
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[-1], names)
    assert names["converged"]
    assert names["gradient"][0] < 0 < names["gradient"][1]  # A link loses flow to its cost, and gains by its rival's.
