"""The default tracker's stored files of earlier format versions, as this version would have written them."""

import json
import pathlib

import numpy as np

from dan_jax.data.storage.archive import Archive, Tree
from dan_jax.flow.features.detection import log_odds
from sort_jax.kalman import Belief

# Version 1 knew its networks' inputs and outputs by position. This file names them.
_VERSION_1 = pathlib.Path(__file__).with_name("version1.json")


def weights(stored: Archive) -> Archive:
    if stored.version > 1:
        return stored
    layers = {name.replace("_look", "_appearance"): _by_columns(network) for name, network in stored.arrays.items()}
    names = json.loads(_VERSION_1.read_text())
    layers["offline_box"]["kernel0"] = layers["offline_box"]["kernel0"][:, 1:]  # Its first input was always 0.
    # One output both confirmed a track and reported its box.
    outputs = names["online_box"]["outputs"]
    for part in ("kernel2", "bias2"):
        layers["online_box"][part] = layers["online_box"][part][[*range(len(outputs)), outputs.index("quality")]]
    outputs.append("lasts")
    # Its `survive` was for young tracks alone, as a rule kept the others.
    thresholds = {name: value for name, value in stored.settings.items() if name not in ("insist", "survive")}
    return Archive(layers, {"networks": names, "thresholds": thresholds}, 2)


def _by_columns(network: Tree) -> Tree:
    """Version 1 had Flax's `Dense` layers."""
    return {
        part + name.removeprefix("Dense_"): np.atleast_2d(values).T
        for name, layer in network.items()
        for part, values in layer.items()
    }


def state(stored: Tree, version: int) -> Tree:
    """The arrays of a stream's state. What a version did not have is left out, and starts blank."""
    if version > 1:
        return stored
    inputs = json.loads(_VERSION_1.read_text())["online_link"]["inputs"]

    def named(prefix: str, rows: np.ndarray) -> Tree:
        names = [name.removeprefix(prefix) for name in inputs if name.startswith(prefix)]
        return dict(zip(names, rows, strict=True))

    def detection(rows: np.ndarray) -> Tree:
        features = named("detection.", rows)
        return features | {"probability": features["level"], "odds": log_odds(features["level"].clip(0, 1))}

    belief, box, last, camera, mean, jitter, [pace], [hits] = np.split(
        stored["ends"].T, np.cumsum([60, 4, 10, 2, 10, 4, 1])
    )
    ids, classes, last_detection = stored["life"].T
    tracklet = {
        "belief": dict(zip(Belief._fields, belief.reshape(5, 3, 4, -1), strict=True)),
        "last": {"box": box, "features": detection(last), "camera": camera},
        "mean": detection(mean),
        "jitter": jitter,
        "pace": pace,
        "hits": hits,
        "peak": detection(mean)["odds"],
    }
    description = named("track.", stored["traits"].T) | {"peak": tracklet["peak"]}
    for prefix, rows in {"last": last, "mean": mean}.items():
        description |= {f"{prefix}.{name}": row for name, row in detection(rows).items()}
    ranges = stored["ranges"]
    upgraded = {
        "tracks": {
            "tracklet": tracklet,
            "description": description,
            "ids": ids,
            "votes": {"leader": classes, "runner_up": classes, "lead": hits},
            "last_detection": last_detection,
        },
        "waits": {
            "time_since_update": stored["absence"],
            "max_lost_time": stored["patience"],
            "camera": {"shift": stored["drift"].T},
        },
        "max_lost_seconds": 5.0,
        "ranges": {
            "scores": {"low": ranges["low"][0], "best": stored["peaks"][0], "runner_up": stored["peaks"][1]},
            "score_mean": ranges["mean"],
            "score_variance": ranges["variance"],
            "top_left": ranges["low"][1:],
            "bottom_right": ranges["high"][1:],
        },
        "counts": dict(zip(("detections", "ids", "overflow"), stored["counts"], strict=True)),
    }
    return upgraded | {"waited": stored["waited"]}  # Its embeddings were another DAN's, and are gathered anew.
