"""A stationary Gaussian process on the ordered modes, correlated across the other modes."""
