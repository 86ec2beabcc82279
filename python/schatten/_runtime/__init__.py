"""Process-level services: optional imports, BLAS threads, memory limits, progress, warnings."""

from .core_setup import initialize_core

# Python runs schatten/__init__.py, which imports this package, before any other module of schatten
# can be used. That includes `schatten._core` and `schatten.cython_api`.
initialize_core()
