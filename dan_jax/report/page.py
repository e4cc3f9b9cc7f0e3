"""One HTML file that compares trackers."""

import os
from collections.abc import Mapping

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.evaluation.metrics import Comparison
from dan_jax.evaluation.scoring import Scores, comparisons
from dan_jax.progress import progress
from dan_jax.report import identities, tables
from dan_jax.report.templates import write_page

_COLUMNS = ("HOTA", "DetA", "AssA", "MOTA", "MOTP", "IDF1", "Recall", "Precision", "MT", "ML")
_ERROR_COLUMNS = ("FP", "FN", "IDSW", "Frag")
_MAX_TIMELINES = 25  # Sequences.
_MAX_SWITCHES = 6  # For each tracker.

_Timeline = tuple[str, list[identities.Lane]]


def write_report(
    path: str | os.PathLike[str],
    sequences: list[Sequence],
    tracks: Mapping[str, list[Boxes]],
    scores: Mapping[str, Scores],
) -> None:
    """Writes the labelled trackers' scores, HOTA curves, timelines and worst switches."""
    first = next(iter(scores.values()))
    switches: dict[str, list[identities.Switch]] = {label: [] for label in tracks}
    most_switches = sorted(first["sequences"], key=lambda name: -first["sequences"][name]["IDSW"])
    sections = []
    for place, sequence in enumerate(progress(sequences, "Writing the report")):
        compared = {label: comparisons(sequence, boxes[place]) for label, boxes in tracks.items()}
        for label, parts in compared.items():
            for part in parts.values():
                switches[label] += identities.worst_switches(sequence, part, _MAX_SWITCHES)
            switches[label] = sorted(switches[label], key=lambda switch: -switch.harm)[:_MAX_SWITCHES]
        timelines = _timelines(sequence, compared) if sequence.name in most_switches[:_MAX_TIMELINES] else []
        sections.append({"sequence": sequence, "rows": _rows(scores, sequence.name), "timelines": timelines})
    write_page(
        path,
        "page.html",
        protocol=first.get("protocol", "official"),
        columns=[name for name in (*_COLUMNS, *_ERROR_COLUMNS) if name in first["pooled"]],
        cell=tables.cell,
        pooled=tables.summary_rows(scores),
        mean=tables.summary_rows(scores, "mean"),
        curves=_curves(scores) if "curves" in first else {},
        switches=switches,
        sections=sections,
        width=identities.TIMELINE_WIDTH,
        max_objects=identities.MAX_OBJECTS,
    )


def _curves(scores: Mapping[str, Scores]) -> dict[str, tables.Row]:
    """Each tracker's top-level curves, under the title that the table gives them."""
    titled = tables.summary_rows(scores, "curves").items()
    return {title: curves for title, curves in titled if any(curves == entry["curves"] for entry in scores.values())}


def _rows(scores: Mapping[str, Scores], name: str) -> dict[str, tables.Row]:
    rows: dict[str, tables.Row] = {}
    for label, entry in scores.items():
        parts = {f"{label}: {kind}": part for kind, part in entry.get("classes", {}).items()} or {label: entry}
        rows |= {title: part["sequences"][name] for title, part in parts.items() if name in part["sequences"]}
    return rows


def _timelines(sequence: Sequence, compared: dict[str, dict[str, Comparison]]) -> list[_Timeline]:
    """Titled timelines, with the trackers of one class next to each other."""
    found: list[_Timeline] = []
    kinds = dict.fromkeys(kind for parts in compared.values() for kind, part in parts.items() if part.truth)
    for kind in kinds:
        trackers = {label: parts[kind] for label, parts in compared.items() if kind in parts}
        titles = [f"{label}: {kind}" if len(kinds) > 1 else label for label in trackers]
        found += zip(titles, identities.timelines(list(trackers.values()), sequence.frames), strict=True)
    return found
