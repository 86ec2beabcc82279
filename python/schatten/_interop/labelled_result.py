"""A proxy that attaches the labels of the data to the tensors and factors of a result."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._factor.coupled_model import CoupledModel
from .._runtime.optional_imports import is_instance
from .._validation.arrays import Array
from .label_lookup import find_table_coords
from .labelled_ranking import find_top_labels, fold_in_labelled
from .labels import Labels

# Attributes and methods of results, grouped by how their values are labelled.
_PER_SLICE_ATTRIBUTES = frozenset({"sigma", "expected_error"})
_TENSOR_ATTRIBUTES = frozenset(
    {"tensor", "outliers", "outlier_scores", "unsupported", "components", "solution"}
)
_METHODS = frozenset({"interval", "entry_errors", "to_tucker", "predict", "supported"})


class LabelledResult:
    """A result whose tensors and factors are DataArrays. `isinstance` sees the wrapped class.

    The wrapped result's methods operate on plain arrays, and a model unpacks to plain arrays, as
    TensorLy requires. The `labels` of a `CoupledModel` have a dim for each factor.
    """

    unlabelled: Any
    labels: Labels

    def __init__(self, unlabelled: Any, labels: Labels) -> None:
        vars(self).update(unlabelled=unlabelled, labels=labels)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.unlabelled)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.unlabelled, name)
        if name == "factors":
            return [self.labels.label_factor(factor, k) for k, factor in enumerate(value)]
        if name in _METHODS:
            return functools.update_wrapper(functools.partial(_call_method, self, name), value)
        if name in _METHOD_ADAPTERS:
            return functools.update_wrapper(functools.partial(_METHOD_ADAPTERS[name], self), value)
        if name in _PER_SLICE_ATTRIBUTES:
            return _attach_labels(_expand_vector(value, self.labels.shape), self.labels)
        return (
            _attach_labels(value, _get_term_labels(self)) if name in _TENSOR_ATTRIBUTES else value
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.unlabelled.tensor, dtype, copy=copy)

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")

    def __dir__(self) -> list[str]:
        return [*dir(self.unlabelled), "labels", "unlabelled"]

    def __iter__(self) -> Iterator[Any]:
        yield from self.unlabelled

    def __getitem__(self, index: int | str) -> Any:
        value = self.unlabelled[index]
        if isinstance(index, str):  # a factor of a CoupledModel
            return self.labels.label_factor(value, self.labels.dims.index(index))
        return value

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return LabelledResult, (self.unlabelled, self.labels)

    def __repr__(self) -> str:
        return f"{self.unlabelled!r}\ndims: {', '.join(map(str, self.labels.dims))}"


def _get_term_labels(result: LabelledResult, term: int = 0) -> Labels:
    """Return the labels of the tensor of `result`, or of the data term `term` if it is coupled."""
    if isinstance(model := result.unlabelled, CoupledModel):
        return result.labels.select_modes(model.members[term])
    return result.labels


def _find_top_labels(result: LabelledResult, /, *args: Any, **kwargs: Any) -> tuple[Array, Array]:
    return find_top_labels(result.unlabelled, _get_term_labels(result), *args, **kwargs)


def _fold_in_slices(result: LabelledResult, /, *args: Any, **kwargs: Any) -> LabelledResult:
    labels = _get_term_labels(result)
    return LabelledResult(*fold_in_labelled(result.unlabelled, labels, *args, **kwargs))


def _select_term(result: LabelledResult, /, term: int = 0) -> LabelledResult:
    return LabelledResult(result.unlabelled.to_cp(term), _get_term_labels(result, term))


_METHOD_ADAPTERS: dict[str, Callable[..., Any]] = {
    "top_k": _find_top_labels,
    "fold_in": _fold_in_slices,
    "to_cp": _select_term,
}


def _call_method(result: LabelledResult, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call the method `name` of the wrapped result, and label its return value."""
    if isinstance(result.unlabelled, CoupledModel):  # predict(coords, term)
        result = _select_term(
            result, *args[1:], **{k: kwargs.pop(k) for k in kwargs.keys() & {"term"}}
        )
        args = args[:1]
    labels = result.labels
    value = getattr(result.unlabelled, name)(
        *(_align_coords_table(argument, labels) for argument in args),
        **{key: _align_coords_table(argument, labels) for key, argument in kwargs.items()},
    )
    return _attach_labels(value, labels)


def _align_coords_table(value: Any, labels: Labels) -> Any:
    """Order the columns of a DataFrame of indices by dim, if any column is named after a dim.

    For the labels of a SparseTensor, the DataFrame holds labels, which are converted to indices.
    """
    if labels.is_sparse and is_instance(value, "pandas", "DataFrame"):
        return find_table_coords(value, labels.get_indexes(), "coords")
    if not is_instance(value, "pandas", "DataFrame") or set(value.columns).isdisjoint(labels.dims):
        return value
    if set(value.columns) != set(labels.dims):
        raise ValueError(
            f"coords has columns {list(value.columns)}; they must be the dims {labels.dims}"
        )
    return value[list(labels.dims)]


def _expand_vector(value: Any, shape: tuple[int, ...]) -> Any:
    """Reshape a vector so that it broadcasts along the only mode of `shape` with its length."""
    if np.ndim(value) == 1 and shape.count(len(value)) == 1:
        return value.reshape([-1 if length == len(value) else 1 for length in shape])
    return value


def _attach_labels(value: Any, labels: Labels) -> Any:
    """Label a tensor, a nested result or a sequence of tensors. Return other values unchanged."""
    if value is None or np.isscalar(value):
        return value
    if isinstance(value, np.ndarray):
        return labels.label_tensor(value) if value.ndim == len(labels.shape) else value
    if dataclasses.is_dataclass(value):
        return LabelledResult(value, labels)
    return tuple(_attach_labels(item, labels) for item in value)
