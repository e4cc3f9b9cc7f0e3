"""States of named fields as the nested dicts that files hold, and back."""

import numpy as np

from dan_jax.data.storage.archive import Tree
from dan_jax.flow.features.named import Features


def as_dicts(state: object) -> Tree | np.ndarray:
    if isinstance(state, Features):
        return dict(zip(state.names, np.asarray(state.values), strict=True))
    if hasattr(state, "_asdict"):
        return {name: as_dicts(field) for name, field in state._asdict().items() if field is not None}
    return np.asarray(state)


def filled[State](blank: State, stored: Tree) -> State:
    """`blank` with the stored fields put in. Fields and features that were added since keep their blanks."""
    if isinstance(blank, Features):
        rows = [stored.get(name, row) for name, row in zip(blank.names, blank.values, strict=True)]
        return blank.holding(np.array(rows, np.float32))  # type: ignore[return-value]
    if hasattr(blank, "_replace"):
        return blank._replace(**{name: filled(getattr(blank, name), field) for name, field in stored.items()})
    return np.asarray(stored, np.asarray(blank).dtype)  # type: ignore[return-value]
