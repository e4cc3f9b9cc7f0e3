"""Scores as text tables that read well in a terminal and paste into Markdown."""

from collections.abc import Iterable, Mapping
from typing import Any

COLUMNS = ("HOTA", "DetA", "AssA", "MOTA", "MOTP", "IDF1", "MT", "FP", "FN", "IDSW")

Row = Mapping[str, float]


def table(scores: Mapping[str, Any], columns: Iterable[str] = COLUMNS, row: str = "pooled") -> str:
    """One line for each labelled `Scores`, or for each of its classes. `row` is "pooled" or "mean"."""
    return text_table(summary_rows(scores, row), columns)


def summary_rows(scores: Mapping[str, Any], row: str = "pooled") -> dict[str, Row]:
    rows = {}
    for label, entry in scores.items():
        classes = entry.get("classes", {})
        if not any(entry[row] == part[row] for part in classes.values()):
            rows[label] = entry[row]
        rows |= {f"{label}: {name}": part[row] for name, part in classes.items()}
    return rows


def sequence_table(scores: Mapping[str, Any], columns: Iterable[str] = COLUMNS) -> str:
    """One tracker's scores on each sequence and over them all, for each class if it has several."""
    parts = {f"{name}: ": part for name, part in scores.get("classes", {}).items()}
    if not any(scores["pooled"] == part["pooled"] for part in parts.values()):
        parts[""] = scores
    rows: dict[str, Row] = {}
    for prefix, part in parts.items():
        rows |= {
            prefix + name: row
            for name, row in part["sequences"].items()
            if not prefix or row["TP"] + row["FN"] + row["FP"]
        }
        if len(part["sequences"]) > 1:
            rows |= {f"{prefix}({name})": part[name] for name in ("mean", "pooled")}
    return text_table(rows, columns)


def text_table(rows: Mapping[str, Row], columns: Iterable[str] = COLUMNS) -> str:
    """Columns that no row has, such as HOTA under the motmetrics protocol, are left out."""
    columns = [name for name in columns if any(name in row for row in rows.values())]
    lines = [["", *columns]]
    lines += [[_plain(label), *(cell(name, row.get(name)) for name in columns)] for label, row in rows.items()]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)] for label, *cells in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def cell(column: str, value: float | None) -> str:
    if value is None or isinstance(value, int):
        return "" if value is None else str(value)
    return f"{value:.3f}" if column == "MOTP" and value < 1 else f"{value:.2f}"


def _plain(label: str) -> str:
    """Keeps a name from breaking the table or steering the terminal."""
    return "".join(mark if mark.isprintable() else "?" for mark in label).replace("|", r"\|")
