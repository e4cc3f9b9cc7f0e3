"""Progress bars that appear only on long work in a terminal."""

import functools

import tqdm

progress = functools.partial(tqdm.tqdm, disable=None, delay=1, leave=False, dynamic_ncols=True)
