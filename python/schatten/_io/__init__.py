"""Reading and writing files. `registry` defines `load` and `save`."""
