"""Imports of the packages that only an extra installs."""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def require_extra(name: str) -> Iterator[None]:
    """Add the command that installs the extra `name` to a ModuleNotFoundError in the block."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this call requires the package {error.name}; in schatten's source directory, run: "
            f'pip install ".[{name}]"',
            name=error.name,
        ) from None


def is_instance(value: object, package: str, name: str) -> bool:
    """Return whether `value` is an instance of `package.name`, without importing `package`."""
    value_type = getattr(sys.modules.get(package), name, None)
    return value_type is not None and isinstance(value, value_type)
