"""A parametrisation over the two protocols that copy an object: pickle and deepcopy."""

import copy
import pickle

import pytest

parametrize_copy_functions = pytest.mark.parametrize(
    "copy_function",
    [lambda value: pickle.loads(pickle.dumps(value)), copy.deepcopy],
    ids=["pickle", "deepcopy"],
)
