"""What the offline tracker does with embeddings: find swaps within tracks, compare tracklets, give ids back."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import scipy.ndimage
import scipy.sparse
from jaxtyping import Float
from scipy.special import expit

from dan_jax.data.batches import pad
from dan_jax.flow.features import returns
from dan_jax.flow.features.adaptation import ADAPTED, OTHER, SAME, Adaptation, Embeddings, similarity, unit
from dan_jax.flow.features.appearance import Likeness
from dan_jax.flow.features.named import Features
from dan_jax.flow.features.returns import GALLERY, Identity
from dan_jax.flow.networks import Network, Weights
from dan_jax.flow.offline.clip import Clip
from dan_jax.flow.offline.summaries import Spans
from sort_jax.runtime.programs import program, resident
from sort_jax.slots import take

_HISTORY = 96  # The boxes that a tracklet's embeddings are taken from.
_FADING = 0.98  # For each box. It is slow, since the embeddings next to a doubtful link are the least clear.
_RECENT_FADING = 0.85
_AROUND = 6  # The embeddings on each side that may show a swap.

# Gets the last detection of a lost identity, the first of a track that might be it, and their features.
ReturnRecorder = Callable[[int, int, Features], None]


class Looks(NamedTuple):
    """The embeddings of tracklets' ends, or of their starts."""

    directions: Float[np.ndarray, "n measures width"]
    weight: Float[np.ndarray, " n"]

    @classmethod
    def of(cls, clip: Clip, order: np.ndarray, spans: Spans) -> Looks:
        assert clip.adaptation
        backs = np.arange(_HISTORY)
        rows = order.take(spans.last[:, None] - spans.direction * backs, mode="clip")
        clarity = clip.clarity[rows] * (backs < spans.lengths[:, None])
        owners, taken = clarity.nonzero()
        weights = [clarity[owners, taken] * fading**taken for fading in (_FADING, _RECENT_FADING)]
        lasting, recent = (_sums(clip, owners, rows[owners, taken], each, len(rows)) for each in weights)
        embeddings = Embeddings(lasting, recent, np.bincount(owners, weights[0], len(rows)))
        return cls(np.ascontiguousarray(clip.adaptation.directions(embeddings).transpose(2, 0, 1)), embeddings.weight)

    def likeness(self, sources: np.ndarray, later: Looks, targets: np.ndarray) -> Likeness:
        cosines = np.vecdot(self.directions[sources], later.directions[targets])
        return Likeness(similarity(cosines), self.weight[sources], later.weight[targets])


def swaps(clip: Clip, numbers: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The detections at which a track stops looking like itself, given the `chances` of the links into each."""
    assert clip.adaptation
    order = np.argsort(numbers, kind="stable")
    clarity = clip.clarity[order]
    places = np.flatnonzero(clarity)
    owners = numbers[order[places]]
    seen = clip.adaptation.project(clip.embeddings[order[places]].T) * clarity[places]
    sums = np.pad(seen, ((0, 0), (1, 0))).cumsum(1)
    index = np.arange(len(places))
    low = np.maximum(index - _AROUND, owners.searchsorted(owners))
    high = np.minimum(index + _AROUND, owners.searchsorted(owners, "right"))
    across = similarity((unit(sums[:, :-1] - sums[:, low]) * unit(sums[:, high] - sums[:, :-1])).sum(0))
    across[np.minimum(index - low, high - index) < 2] = np.inf
    midway = clip.adaptation.separation.mean[[SAME, OTHER], ADAPTED].mean()
    found = np.flatnonzero((across < midway) & (across == scipy.ndimage.minimum_filter1d(across, 2 * _AROUND + 1)))
    between = (order[places[each - 1] + 1 : places[each] + 1] for each in found)
    return np.array([rows[chances[rows].argmin()] for rows in between], int)


def identities(
    clip: Clip, numbers: np.ndarray, shown: np.ndarray, weights: Weights, record: ReturnRecorder | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each track: the earliest of the same object, and the chance of its link to that object's last, or NaN.

    Only the tracks that are `shown` take part.
    """
    identity = np.arange(numbers.max() + 1)
    chances = np.full(len(identity), np.nan)
    if not clip.adaptation:
        return identity, chances
    rows = np.arange(len(numbers))
    first = np.unique(numbers, return_index=True)[1]
    last = rows[-1] - np.unique(numbers[::-1], return_index=True)[1]
    sums = _sums(clip, numbers, rows, clip.clarity, len(identity))
    weight = np.bincount(numbers, clip.clarity)
    margin = returns.margin(clip.features)
    times = clip.boxes.frames / clip.rate
    latest = np.zeros(len(identity), bool)  # Whether a track is the last of its object so far.

    def described(tracks: np.ndarray, tips: np.ndarray, room: int) -> Identity:
        row = tips[tracks]
        own = Identity(
            tracks, sums[:, tracks], weight[tracks], clip.centres[:, row], margin[row], clip.kind_of[row], row
        )
        return take(own, pad(np.arange(len(tracks)), room))

    known = resident((weights.params["return"], clip.adaptation))
    for track in sorted(np.flatnonzero(shown & (weight > 0)), key=first.__getitem__):
        ages = times[first[track]] - times[last]
        lost = np.flatnonzero(latest & (ages > 0) & (ages <= weights.thresholds.max_lost_seconds))[-GALLERY:]
        latest[track] = True
        if not len(lost):
            continue
        gallery = described(lost, last, GALLERY), pad(ages[lost], GALLERY), np.arange(GALLERY) < len(lost)
        [entry], [logit], features = program(_judge)(*known, *gallery, described(np.array([track]), first, 1))
        earlier = lost[entry]
        if record:
            record(last[earlier], first[track], features)
        if expit(logit) > weights.thresholds.recognise:
            identity[track] = identity[earlier]
            chances[track] = expit(logit)
            latest[earlier] = False
            sums[:, track] += sums[:, earlier]
            weight[track] += weight[earlier]
    return identity, chances


def _judge(
    network: Network, adaptation: Adaptation, lost: Identity, ages: jax.Array, real: jax.Array, arrival: Identity
) -> tuple[jax.Array, jax.Array, Features]:
    entries, _, features = returns.likeliest(adaptation, lost, ages, arrival, real[:, None])
    return entries, network(features)["logit"], features


def _sums(clip: Clip, owners: np.ndarray, rows: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """(width, count) weighted sums of the embeddings of `rows`."""
    table = scipy.sparse.csr_array((weights.astype(np.float32), (owners, rows)), (count, len(clip.embeddings)))
    return (table @ clip.embeddings).T
