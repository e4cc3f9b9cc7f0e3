"""One training loop, and the experiments that use it."""
