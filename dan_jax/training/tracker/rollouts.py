"""Training data for the default tracker: run it on a labelled scene, and mark the choices that it met."""

import numpy as np

from dan_jax.data.simulation.scene import Scene
from dan_jax.flow.features.named import Features
from dan_jax.flow.networks import Weights
from dan_jax.flow.offline import recognising, rounds, smoothing
from dan_jax.flow.offline.clip import Clip
from dan_jax.flow.online.replay import Replay
from dan_jax.flow.online.tracker import Trace
from dan_jax.flow.pictures.view import View
from dan_jax.training.tracker import box_examples, link_examples
from dan_jax.training.tracker.box_examples import BoxExamples
from dan_jax.training.tracker.examples import joined
from dan_jax.training.tracker.link_examples import LinkExamples

Rollout = dict[str, LinkExamples | BoxExamples]  # By the name of the network that they train.


def roll_out(scene: Scene, weights: Weights) -> Rollout:
    """With embeddings, the examples are for the networks that read them. Without, for the other four."""
    boxes = scene.detections
    view = None
    if scene.embeddings is not None:
        view = View.blind(0, len(np.unique(boxes.frames)))._replace(embeddings=scene.embeddings)
    traces: list[tuple[np.ndarray, Trace]] = []
    first_pass = Replay(weights, scene.rate, record=lambda rows, trace: traces.append((rows, trace)))
    _, links = first_pass.track(boxes, view)
    clip = Clip.of(boxes, scene.rate, first_pass.state, first_pass.numbered(boxes.classes), view)
    graphs: list[rounds.RoundGraph] = []
    linked = rounds.improve(clip, weights, links, record=graphs.append)
    draft = smoothing.draft(clip, linked)

    objects, lengths = link_examples.followed(boxes.ids, links.previous)
    kind = "appearance" if view else "link"
    rollout: Rollout = {f"online_{kind}": link_examples.of_steps(boxes, objects, lengths, traces)}
    if graphs:
        rollout[f"offline_{kind}"] = link_examples.of_rounds(boxes, graphs)
    if view:
        weighed: list[tuple[int, int, Features]] = []
        shown = np.bincount(draft.numbers, smoothing.finish(draft, weights)[0]) > 0
        recognising.identities(clip, linked.numbers, shown, weights, lambda *each: weighed.append(each))
        parts = link_examples.of_arrivals(objects, traces), *link_examples.of_returns(boxes, linked.numbers, weighed)
        rollout["return"] = joined(list(parts))
    else:
        rollout["online_box"] = box_examples.of_steps(scene, objects, links.previous, traces)
        rollout["offline_box"] = box_examples.of_draft(scene, draft)
    return rollout


def sampled(rollout: Rollout, weights: Weights, rng: np.random.Generator) -> Rollout:
    """A bounded share of each network's examples, with more of those that it gets wrong."""
    samples = {
        name: examples.sampled(weights.on_device[name], rng) for name, examples in rollout.items() if len(examples.rows)
    }
    return {name: examples for name, examples in samples.items() if len(examples.rows)}
