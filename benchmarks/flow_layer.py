"""The flow layer beside the paper's null-space gradient: python -m benchmarks.flow_layer --data_dir=DIR

The window has about 3,600 variables, from the first sequence of DIR/mot17-labels, with hand-made costs
at the paper's temperature. The null-space form is given the solution. Each time is the best of its runs.
"""

import argparse
import pathlib
import time
import timeit

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from dan_jax.data.load import load_sequences
from dan_jax.flow.costs import Costs, Gate, hand_made
from dan_jax.flow.graph import Graph, true_flow, true_ids
from dan_jax.flow.layer import smooth_flow
from dan_jax.flow.paper import NetworkFlow, candidates
from dan_jax.report.tables import text_table

NODES, VARIABLES = 185, 3600


@jax.jit
def solve_and_differentiate(graph, costs, truth):
    def loss(costs):
        solution = smooth_flow(graph, costs)
        return jnp.sum((jnp.concatenate(solution.flow) - truth) ** 2), solution

    return jax.grad(loss, has_aux=True)(costs)


def null_space(graph):
    eye, zero = np.eye(NODES), np.zeros((NODES, NODES))
    rows = [[eye[:, graph.targets], -eye, eye, zero], [eye[:, graph.sources], -eye, zero, eye]]
    return scipy.linalg.null_space(np.block(rows))


def null_space_gradient(basis, flow, truth):
    hessian = (basis.T * (1 / flow**2 + 1 / (1 - flow) ** 2)) @ basis
    factor = scipy.linalg.cho_factor(hessian)
    return -len(flow) / 0.1 * basis @ scipy.linalg.cho_solve(factor, basis.T @ (2 * (flow - truth)))


def real_window(sequence):
    boxes = sequence.detections[:NODES]
    gates = (Gate(reach=reach) for reach in np.arange(0.1, 20, 0.05))
    gate = min(gates, key=lambda gate: abs(len(gate.pairs(boxes)[0]) + 3 * NODES - VARIABLES))
    sources, targets, features = candidates(boxes, gate)
    costs = NetworkFlow(Costs(hidden=()), hand_made(-2.0, 0.2, 1.0), gate, 0).costs(features)
    truth = true_flow(sources, targets, true_ids(boxes, sequence.truth), boxes.frames)
    return Graph.padded(sources, targets, NODES, NODES, len(sources)), costs, np.concatenate(truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    folder = min((parser.parse_args().data_dir / "mot17-labels/train").iterdir())
    graph, costs, truth = real_window(load_sequences(folder, images=False)[0])

    start = time.perf_counter()
    gradient, solution = jax.device_get(solve_and_differentiate(graph, costs, truth))
    compiling = time.perf_counter() - start
    flow, basis = np.concatenate(solution.flow, dtype=float), null_space(graph)
    expected = null_space_gradient(basis, flow, truth)
    error = np.linalg.norm(np.concatenate(gradient) - expected) / np.linalg.norm(expected)

    work = {
        "Our solve and gradient": (lambda: jax.device_get(solve_and_differentiate(graph, costs, truth)), 21),
        "Null-space gradient": (lambda: null_space_gradient(null_space(graph), flow, truth), 2),
        "The same, given the basis": (lambda: null_space_gradient(basis, flow, truth), 2),
    }
    times = {label: min(timeit.repeat(call, number=1, repeat=count)) for label, (call, count) in work.items()}
    rows = {
        label: {"ms": 1e3 * spent, "Ratio": spent / times["Our solve and gradient"]}
        for label, spent in times.items()
    }
    print(f"{NODES} detections, {len(flow)} variables, {solution.steps} Newton steps")
    print(f"First call: {compiling:.1f} s. Relative difference of the gradients: {error:.1e}\n")
    print(text_table(rows, ("ms", "Ratio")))


if __name__ == "__main__":
    main()
