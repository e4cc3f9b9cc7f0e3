"""The sizes past which input is refused. docs/limits.md states them for users."""

MAX_ROWS = 10_000_000
MAX_DETECTIONS_PER_FRAME = 5_000
MAX_TRACKS_PER_FRAME = 20_000  # Higher, since filling gaps adds boxes to a frame.
MAX_CLASSES = 2_000  # When they are scored apart.
MAX_FRAME = 2**31 - 1
MAX_ID = 2**53 - 1  # Whole numbers are exact in float64 up to here.
MAX_LINE_BYTES = 2**20
MAX_DOCUMENT_BYTES = 2**29  # Of XML or JSON.
MAX_EMBEDDING_WIDTH = 65_536
