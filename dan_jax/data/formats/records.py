"""Reading the TensorFlow Datasets folder that `dan_jax.data.builder` writes, as ordinary sequences."""

import dataclasses
import functools
import io
import pathlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.storage import archive
from dan_jax.errors import InputError
from dan_jax.threads import ahead

NAME, VERSION = "mot17", "1.0.0"
_KIND = "sequences' labels"
_LABELS = "labels-{split}.safetensors"


@dataclasses.dataclass(frozen=True, eq=False)
class RecordImages:
    folder: pathlib.Path
    source: Any  # Every picture of the split, still encoded.
    records: dict[int, int]  # By frame.

    def read(self, frames: Iterable[int], size: tuple[int, int] | None = None) -> Iterator[np.ndarray]:
        return ahead((functools.partial(self._picture, frame, size) for frame in frames), workers=2)

    def _picture(self, frame: int, size: tuple[int, int] | None) -> np.ndarray:
        from dan_jax.data.images import decode

        try:
            return decode(io.BytesIO(self.source[self.records[frame]]["image"]), size)
        except (KeyError, OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{self.folder}: frame {frame} cannot be read ({error!r}); build it again") from None


def holds_records(path: pathlib.Path) -> bool:
    return (path / NAME / VERSION / "dataset_info.json").exists()


def import_tfds() -> Any:
    try:
        import tensorflow_datasets
    except ImportError:
        raise InputError("records need TensorFlow Datasets: install dan_jax with its tfds extra") from None
    return tensorflow_datasets


def save_labels(folder: pathlib.Path, split: str, sequences: list[Sequence], records: list[dict[int, int]]) -> None:
    """Keeps all but the pictures in one small file, so that loading labels reads no picture."""
    tables, facts = {}, []
    for index, (sequence, pictures) in enumerate(zip(sequences, records, strict=True)):
        fields = vars(sequence.replace(images=None, timestamps=None, given_frames=None))
        tables[str(index)] = {name: table.columns() for name, table in fields.items() if isinstance(table, Boxes)}
        facts.append(
            {name: value for name, value in fields.items() if not isinstance(value, Boxes)}
            | {"frames": [sequence.frames.start, sequence.frames.stop], "images": list(pictures.items())}
        )
    archive.save(folder / _LABELS.format(split=split), _KIND, tables, {"sequences": facts})


def load(path: pathlib.Path, images: bool = True, split: str = "train") -> list[Sequence]:
    """The sequences of one split, equal to those of the folder that it was built from."""
    folder = path / NAME / VERSION
    tables, settings, _ = archive.load(folder / _LABELS.format(split=split), _KIND)
    source = _open(folder, split) if images else None
    videos: dict[tuple, RecordImages] = {}
    sequences = []
    for index, facts in enumerate(settings["sequences"]):
        fields = {name: tuple(value) if isinstance(value, list) else value for name, value in facts.items()}
        fields |= {name: Boxes(**columns) for name, columns in tables[str(index)].items()}
        records = tuple(map(tuple, facts["images"]))
        video = videos.setdefault(records, RecordImages(folder, source, dict(records)))
        fields |= {"frames": range(*facts["frames"]), "images": video if images and records else None}
        sequences.append(Sequence(**fields))  # type: ignore[arg-type]
    return sequences


def _open(folder: pathlib.Path, split: str) -> Any:
    tfds = import_tfds()
    try:
        builder = tfds.builder_from_directory(folder)
        return builder.as_data_source(split, decoders={"image": tfds.decode.SkipDecoding()})
    except (OSError, ValueError) as error:
        raise InputError(f"{folder}: cannot be read ({str(error).splitlines()[0]}); build it again") from None
