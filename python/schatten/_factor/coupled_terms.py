"""The terms of a coupled factorisation. Terms share a factor by using the same name."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from .._tensor.tensor_like import TensorLike


@dataclass(frozen=True, eq=False)
class DataTerm:
    """The term ``weight / 2 * |data - model|^2`` over the observed entries.

    The model is the CP tensor of the named factors; for a matrix it is ``A @ B.T``.

    Parameters
    ----------
    data
        A dense or sparse tensor, as for `cp`.
    factors
        A different factor name for each mode of `data`.
    weight
        Positive weight of the term.
    mask
        True where an entry of dense `data` is observed. It must broadcast to ``data.shape``.
    """

    data: TensorLike
    factors: Sequence[str]
    weight: float = 1
    mask: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class HierarchyTerm:
    """The penalty ``1/2 * sum_v weights[v] * sum_i |U[i]|^2`` over the nodes v of a forest.

    The inner sum is over the rows i of the factor U in the subtree of v. The ridge of a row is
    therefore the sum of the weights on the path from that row to its root.

    Parameters
    ----------
    factor
        Name of the factor U.
    parents
        Parent of each node, or -1 for a root, of shape (n_nodes,). The first nodes are the rows
        of U, and any other nodes follow.
    weights
        Nonnegative weight of each node, of shape (n_nodes,), or one weight for all nodes.
    """

    factor: str
    parents: ArrayLike
    weights: ArrayLike = 1


@dataclass(frozen=True, eq=False)
class GroupMeanTerm:
    """The penalty ``weight / 2 * sum_g |S[g] - mean of U[i] over the rows i in group g|^2``.

    A group without rows contributes nothing.

    Parameters
    ----------
    means
        Name of the factor S, which has one row for each group.
    factor
        Name of the factor U.
    groups
        Group of each row of U, or -1 for no group, of shape (len(U),).
    weight
        Nonnegative weight of the term.
    """

    means: str
    factor: str
    groups: ArrayLike
    weight: float = 1


type Term = DataTerm | HierarchyTerm | GroupMeanTerm
