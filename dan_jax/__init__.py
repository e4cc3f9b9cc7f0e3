"""Multi-object tracking with learned costs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dan_jax.api import compare, count, evaluate, fit, render, review, track
    from dan_jax.errors import InputError
    from dan_jax.tracking.cameras import Cameras
    from dan_jax.tracking.live import Tracker

__version__ = "0.2.0"
__all__ = ["Cameras", "InputError", "Tracker", "compare", "count", "evaluate", "fit", "render", "review", "track"]


def __getattr__(name: str) -> Any:
    # On first use, so that each command loads only the libraries that it needs.
    if name not in __all__:
        raise AttributeError(f"module 'dan_jax' has no attribute {name!r}")
    module = {"Cameras": "tracking.cameras", "Tracker": "tracking.live", "InputError": "errors"}.get(name, "api")
    return getattr(importlib.import_module(f"dan_jax.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
