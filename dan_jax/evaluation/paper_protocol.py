"""The DAN paper's protocol: plain motmetrics, with no ignore rules and MOTP as a distance."""

import motmetrics
import numpy as np

from dan_jax.data.sequence import Boxes
from dan_jax.evaluation.matching import MIN_IOU
from dan_jax.evaluation.metrics import Totals
from sort_jax.boxes import iou

_COUNTS = {
    "TP": "num_detections",
    "IDSW": "num_switches",
    "Frag": "num_fragmentations",
    "MT": "mostly_tracked",
    "PT": "partially_tracked",
    "ML": "mostly_lost",
    "IDTP": "idtp",
}


def totals(truth: Boxes, tracks: Boxes) -> Totals:
    sizes = {"true_boxes": len(truth), "tracked_boxes": len(tracks)}
    if not truth or not tracks:
        return sizes | dict.fromkeys([*_COUNTS, "MOTP_sum"], 0) | {"ML": len(np.unique(truth.ids))}
    accumulator = motmetrics.MOTAccumulator()
    for frame in np.union1d(truth.frames, tracks.frames).tolist():
        true, tracked = truth.rows(frame), tracks.rows(frame)
        # motmetrics' own distance function fails on NumPy 2.
        distances = 1 - iou(truth.corners[true, None], tracks.corners[tracked])
        distances[distances > 1 - MIN_IOU] = np.nan
        accumulator.update(truth.ids[true], tracks.ids[tracked], distances, frameid=frame)
    found = motmetrics.metrics.create().compute(
        accumulator, metrics=[*_COUNTS.values(), "motp"], return_dataframe=False
    )
    counts = {ours: found[theirs] for ours, theirs in _COUNTS.items()}
    return sizes | counts | {"MOTP_sum": np.nan_to_num(found["motp"]) * counts["TP"]}
