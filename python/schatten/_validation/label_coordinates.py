"""The value of `ordered` that is derived from a tensor's labels."""

from numpy.typing import ArrayLike


class LabelCoordinates(dict[int, ArrayLike]):
    """The coordinates of some modes. Unlike a caller's mapping, it leaves the others to a test."""
