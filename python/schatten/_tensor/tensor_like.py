"""The type of the arguments that accept both dense and sparse tensors."""

from numpy.typing import ArrayLike

from .sparse_tensor import SparseTensor

type TensorLike = ArrayLike | SparseTensor
