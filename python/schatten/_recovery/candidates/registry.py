"""The dense candidates, in the order in which they are fitted."""

from ..._convex.norms import Norm
from ..context import RecoveryContext
from .additive import AdditiveCandidate
from .base import Candidate
from .convex import ConvexCandidate
from .cp import CPCandidate
from .interpolation import InterpolationCandidate
from .kriging import KrigingCandidate, SquareRootKrigingCandidate
from .mixture import MixtureCandidate
from .patches import PatchCandidate
from .reweighted import ReweightedCandidate
from .stationary import StationaryCandidate
from .tucker import TuckerCandidate


def list_candidates(context: RecoveryContext, norm: Norm, lam: float) -> list[Candidate]:
    """Return the candidates of a call. If it sets `norm` or `lam`, only that problem's refit."""
    if context.norm is not None or context.lam is not None:
        return [ConvexCandidate(norm, lam)]
    return [
        AdditiveCandidate(),
        InterpolationCandidate(),
        StationaryCandidate(),
        TuckerCandidate(),
        PatchCandidate(),
        ReweightedCandidate(),
        KrigingCandidate(),
        SquareRootKrigingCandidate(),
        MixtureCandidate(),
        CPCandidate(),
    ]
