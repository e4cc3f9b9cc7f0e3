"""Reading tables of boxes as people save them: MOTChallenge, KITTI, or any delimiter under a header.

NumPy's own C parser does the reading. It costs nothing to import, which a cold start cannot say of pandas.
"""

import array
import csv
import dataclasses
import itertools
import pathlib
import re
from collections.abc import Iterable, Iterator

import numpy as np

from dan_jax.data import limits
from dan_jax.data.formats.rows import MOT_ORDER, TRACK_COLUMNS, Rows, Vocabulary, mot_layout, named_layout, recognised
from dan_jax.errors import InputError

KITTI_LAYOUT = {"frame": 0, "id": 1, "class": 2, "truncation": 3, "occlusion": 4}
KITTI_LAYOUT |= {"left": 6, "top": 7, "right": 8, "bottom": 9, "score": 17}

_DELIMITERS = (";", "\t", ",", "|", None)  # None is any run of spaces.
_FILLER = ' \t\n,;|"`'
_HEAD_LINES = 200
_KITTI_COLUMNS = 17  # And the score, in detections and results.
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\d,(\d{1,2}|\d{4,})\b|\b0,\d")  # 1,234 alone might be a thousand.
_SWAP_MARKS = str.maketrans(",.", ".,")

Line = tuple[int, str]


@dataclasses.dataclass(frozen=True)
class _Dialect:
    layout: dict[str, int]
    first_line: int
    first_row: list[str]
    delimiter: str | None = None
    decimal_comma: bool = False
    names_classes: bool = False


def read(path: pathlib.Path, class_names: tuple[str, ...] = (), ids: bool = True) -> Rows:
    """Reads a file. Classes given as text are numbered by their place in `class_names`, or after those."""
    try:
        _check_size(path)
        with path.open(encoding="utf-8-sig") as file:
            lines = ((number, line) for number, line in enumerate(file, 1) if line.strip(_FILLER))
            dialect = _sniff(path, list(itertools.islice(lines, _HEAD_LINES)))
            if not ids:
                for name in ("id", *TRACK_COLUMNS):
                    dialect.layout.pop(name, None)
            file.seek(0)
            return _parse(path, file, dialect, class_names)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError, csv.Error:
        raise InputError(f"{path}: is not a table in UTF-8 text; save it as CSV UTF-8") from None


def _check_size(path: pathlib.Path) -> None:
    """Counts line ends first, so that a file past the limits is refused before it takes any memory."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a regular file; give the path of a saved table")
    with path.open("rb") as file:
        count = 0 if file.peek()[:1].isdigit() else -1  # A header is no row.
        while block := file.read(limits.MAX_LINE_BYTES):
            ends = block.count(b"\n") or block.count(b"\r")
            count += ends
            if b"\0" in block or (not ends and len(block) == limits.MAX_LINE_BYTES):
                raise csv.Error
            if count > limits.MAX_ROWS:
                raise InputError(
                    f"{path}: has more than {limits.MAX_ROWS:,} rows, the limit; "
                    "split it, or feed it to dan_jax.Tracker frame by frame"
                )


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]


def _numbers_in(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _sniff(path: pathlib.Path, head: list[Line]) -> _Dialect:
    """Finds the first row of data, past any title and header, and how the file is laid out."""
    layout = None
    for index, (number, line) in enumerate(head):
        place = f"{path}, line {number}"
        delimiter = max(_DELIMITERS, key=lambda mark: _numbers_in(_cells(line, mark)))
        cells = _cells(line, delimiter)
        is_data = _numbers_in(cells[:2]) == 2 or (_numbers_in(cells[:1]) and _numbers_in(cells) > 2)
        is_numbering = index == 0 and cells == [str(column) for column in range(len(cells))]  # From pandas.
        if line.startswith("#") or is_numbering or not (layout or is_data or _numbers_in(cells) > 4):
            splits = (_cells(line.lstrip("# "), mark) for mark in _DELIMITERS)
            header = max(splits, key=lambda names: len(recognised(names)))
            if len(recognised(header)) > 2:
                layout = named_layout(header, place)
            continue
        if layout and max(layout.values()) >= len(cells):
            raise InputError(f"{place}: has {len(cells)} columns, fewer than the header names")
        if not layout and len(cells) >= _KITTI_COLUMNS and cells[2][:1].isalpha() and not _numbers_in(cells[2:3]):
            layout = {name: position for name, position in KITTI_LAYOUT.items() if position < len(cells)}
        filled = max((position + 1 for position, cell in enumerate(cells) if cell), default=0)
        rows = [line for _, line in head[index:]]
        return _dialect(layout or mot_layout(filled, place), number, rows, delimiter)
    if head and (not layout or len(head) == _HEAD_LINES) and not all(line[0] == "#" for _, line in head):
        raise InputError(
            f"{path}, line {head[0][0]}: {head[0][1].strip()[:40]!r} does not start a table of boxes; "
            "give rows of frame, id, left, top, width, height"
        )
    return _Dialect(layout or mot_layout(len(MOT_ORDER), ""), 0, [])


def _dialect(layout: dict[str, int], first_line: int, lines: list[str], delimiter: str | None) -> _Dialect:
    rows = [_cells(line, delimiter) for line in lines]
    decimal_comma = delimiter != "," and any(map(_DECIMAL_COMMA.search, lines))
    classes = [row[layout["class"]] for row in rows if layout.get("class", len(row)) < len(row)]
    names_classes = 2 * _numbers_in(classes) < len(classes)
    return _Dialect(layout, first_line, rows[0], delimiter, decimal_comma, names_classes)


def _parse(path: pathlib.Path, lines: Iterable[str], dialect: _Dialect, class_names: tuple[str, ...]) -> Rows:
    layout, first_row = dialect.layout, dialect.first_row
    if not first_row:
        return Rows(str(path), np.zeros(0, int), {name: np.zeros(0) for name in layout}, class_names)
    numbers, last_line = array.array("q"), ""
    vocabulary = Vocabulary(class_names)

    def data_lines() -> Iterator[str]:
        nonlocal last_line
        for number, last_line in enumerate(itertools.islice(lines, dialect.first_line - 1, None), dialect.first_line):
            if last_line[0].isdigit() or (last_line[0] != "#" and last_line.strip(_FILLER)):
                numbers.append(number)
                yield last_line.translate(_SWAP_MARKS) if dialect.decimal_comma else last_line

    def class_number(cell: str) -> int:
        name = cell.translate(_SWAP_MARKS) if dialect.decimal_comma else cell
        return vocabulary.number(name.strip().removeprefix("'"))  # Spreadsheets mark text with a quote.

    numeric = dict(layout)
    converters: dict = {numeric.pop("class"): class_number} if dialect.names_classes else {}
    has_names = bool(converters)
    converters |= {numeric.pop(name): _number_or_blank for name in ("time", "link_chance") if name in numeric}
    kinds = [(str(column), "f8" if column in layout.values() else "U1") for column in range(len(first_row))]
    try:
        table = np.loadtxt(data_lines(), kinds, None, dialect.delimiter, converters, ndmin=1, quotechar='"')
    except UnicodeDecodeError:
        raise
    except ValueError:
        fault = _fault(_cells(last_line, dialect.delimiter), numeric, dialect)
        raise InputError(f"{path}, line {numbers[-1]}: {fault}") from None
    if len(table) != len(numbers):
        raise InputError(f"{path}: a quoted cell runs over several lines; keep each row on one line")
    columns = {name: table[str(position)] for name, position in layout.items()}
    return Rows(str(path), np.asarray(numbers), columns, tuple(vocabulary.names) if has_names else ())


def _number_or_blank(cell: str) -> float:
    return float(cell.strip() or "nan")


def _fault(cells: list[str], numeric: dict[str, int], dialect: _Dialect) -> str:
    """Says why the parser stopped at this row."""
    if len(cells) != len(dialect.first_row):
        expected = f"line {dialect.first_line} has {len(dialect.first_row)}"
        return f"has {len(cells)} columns where {expected}; mend or remove the row"
    for name, position in numeric.items():
        cell = cells[position]
        if not (cell.isascii() and _NUMBER.fullmatch(cell)) or ".,"[not dialect.decimal_comma] in cell:
            example = "1234,5" if dialect.decimal_comma else "1234.5"
            return f"the {name} (column {position + 1}) is {cell[:40]!r}; write a plain number like {example}"
    return "cannot be read as a row of numbers; check its quotes"
