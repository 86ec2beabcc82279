"""Wrappers that let the public functions accept labelled and foreign arrays.

A wrapper passes plain arrays and mode numbers to its function, and labels the result.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .._validation.arrays import as_unmasked_array
from .alignment import get_tensor
from .argument_conversion import Arguments, convert_tensor_arguments
from .label_lookup import Indexes
from .labelled_result import LabelledResult
from .labels import Labels

# Arguments of these types need no conversion. Binding them to parameter names would take longer
# than a call on a small tensor.
_PLAIN_TYPES = frozenset({np.ndarray, int, float, np.float64, bool, str, list, type(None)})
_NDARRAY_TYPE = frozenset({np.ndarray})


def _export[**Parameters, Result](
    wrapper: Callable[Parameters, Result], function: Callable[Parameters, Result]
) -> Callable[Parameters, Result]:
    """Give `wrapper` the metadata of `function`, and the module in which pickle finds it."""
    functools.update_wrapper(wrapper, function)
    wrapper.__module__ = "schatten"
    return wrapper


def _are_keywords_plain(kwargs: Mapping[str, Any]) -> bool:
    for value in kwargs.values():
        kind = type(value)
        if kind not in _PLAIN_TYPES or (kind is np.ndarray and not value.ndim):
            return False
    return "bounds" not in kwargs


def wrap_array_function[**Parameters, Result](
    function: Callable[Parameters, Result],
    *,
    labels_result: bool = True,
    accepts_sparse: bool = False,
) -> Callable[Parameters, Result]:
    """Wrap a `function` whose first parameter is a tensor.

    With `labels_result`, the result gets the labels of a DataArray. With `accepts_sparse`, another
    library's sparse array is passed as a SparseTensor; otherwise validation densifies it.
    """
    signature = inspect.signature(function)
    data_name, accepts_ordered = next(iter(signature.parameters)), "ordered" in signature.parameters

    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if _PLAIN_TYPES.issuperset(map(type, args)) and (not kwargs or _are_keywords_plain(kwargs)):
            return function(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        arguments = bound.arguments
        labels = convert_tensor_arguments(
            arguments, data_name, accepts_sparse=accepts_sparse, accepts_ordered=accepts_ordered
        )
        result: Any = function(*bound.args, **bound.kwargs)
        if labels is not None and labels_result:
            contracted_mode = arguments["mode"] if "matrix" in arguments else None
            result = _label_result(result, labels, contracted_mode)
        return result  # type: ignore[no-any-return]

    return _export(wrapper, function)


def _label_result(result: Any, labels: Labels, contracted_mode: int | None) -> Any:
    if isinstance(result, np.ndarray):
        return labels.label_tensor(result, contracted_mode)
    if isinstance(result, Iterator):
        return (LabelledResult(solution, labels) for solution in result)
    return LabelledResult(result, labels)


def wrap_with_conversion[**Parameters, Result](
    function: Callable[Parameters, Result], convert: Callable[[Arguments], Indexes | None]
) -> Callable[Parameters, Result]:
    """Wrap `function` so that `convert` first updates its bound arguments in place.

    If `convert` returns labels, they are those of the named factors of the result.
    """
    signature = inspect.signature(function)

    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        bound = signature.bind(*args, **kwargs)
        indexes = convert(bound.arguments)
        result = function(*bound.args, **bound.kwargs)
        return result if indexes is None else _label_factors(result, indexes)

    return _export(wrapper, function)


def _label_factors(model: Any, indexes: Indexes) -> Any:
    """Label a `CoupledModel`. The rows of a factor outside `indexes` are 0, 1, 2, ..."""
    import pandas as pd

    defaults = {name: pd.RangeIndex(len(model[name])) for name in model.names}
    return LabelledResult(model, Labels.from_indexes(defaults | indexes))


def wrap_product[**Parameters, Result](
    function: Callable[Parameters, Result],
    align: Callable[[list[Any], str], list[Any]] | None = None,
) -> Callable[Parameters, Result]:
    """Wrap a `function` whose first parameter is an iterable of operands without missing entries.

    ``align(operands, name)`` aligns the axes that the operands share.
    """
    name = next(iter(inspect.signature(function).parameters))

    def convert_operands(arguments: Arguments) -> None:
        operands = [get_tensor(operand) for operand in arguments[name]]
        aligned = operands if align is None else align(operands, name)
        arguments[name] = [
            as_unmasked_array(x, f"{name}[{k}]", allow_complex=True) for k, x in enumerate(aligned)
        ]

    converting_function = wrap_with_conversion(function, convert_operands)

    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        operands: Any = args[0] if args else None
        if type(operands) in (list, tuple) and _NDARRAY_TYPE.issuperset(map(type, operands)):
            return function(*args, **kwargs)
        return converting_function(*args, **kwargs)

    return _export(wrapper, function)
