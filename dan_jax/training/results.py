"""The end of every experiment: save the weights, track, score, and write it all down."""

import json
import pathlib
import re
from collections.abc import Callable, Mapping

from etils import epath

from dan_jax.data import buckets
from dan_jax.data.archive import WEIGHTS_NAME
from dan_jax.data.atomic import replacing
from dan_jax.data.results import write_results
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.evaluation.scoring import Scores, score
from dan_jax.progress import progress
from dan_jax.training import hosts


def finish(
    workdir: epath.PathLike,
    save_weights: Callable[[pathlib.Path], None],
    sequences: list[Sequence],
    trackers: Mapping[str, Callable[[Sequence], Boxes]],
    protocol: str = "official",
) -> dict[str, Scores]:
    """Shares the tracking between hosts. The first one writes the files and gets each tracker's scores."""
    with buckets.staged(workdir) as (folder, upload):
        if hosts.is_first():
            save_weights(folder / WEIGHTS_NAME)
            upload()
        tracks = {
            label: hosts.share(track, sequences) for label, track in progress(trackers.items(), "Tracking")
        }
        if not hosts.is_first():
            return {}
        for label, boxes in tracks.items():
            write_results(results_folder(folder, label), sequences, boxes)
        scores = {label: score(sequences, boxes, protocol) for label, boxes in tracks.items()}
        with replacing(folder / "scores.json") as draft:
            draft.write_text(json.dumps(scores, indent=2))
    return scores


def results_folder(workdir: pathlib.Path, label: str) -> pathlib.Path:
    return workdir / "results" / "_".join(re.findall(r"\w+", label.lower()))
