"""What the default tracker takes from frames, or from the user's own embeddings."""
