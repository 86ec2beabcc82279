"""The noise model of `denoise` and `robust_pca`, and the tests that select its terms."""
