"""The `schatten` command."""
