"""Tables, pages and films of results."""
