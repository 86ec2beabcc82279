"""Tensor algebra, spectra of unfoldings, and the sparse tensor type."""
