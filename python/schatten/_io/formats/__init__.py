"""One module for each file format, with a `read` and a `write` function."""
