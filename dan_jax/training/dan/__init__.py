"""The DAN experiment."""

from dan_jax.training.dan.experiment import (
    ORIGINAL_VARIANT,
    PAPER_SPLIT,
    default_config,
    fast_config,
    portraits,
    run,
    several_sets_config,
    shipped_config,
    split,
    tiny_config,
    training_videos,
)

__all__ = [
    "ORIGINAL_VARIANT",
    "PAPER_SPLIT",
    "default_config",
    "fast_config",
    "portraits",
    "run",
    "several_sets_config",
    "shipped_config",
    "split",
    "tiny_config",
    "training_videos",
]
