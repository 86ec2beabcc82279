"""Outlier detection for `robust_pca`: shapes, robust starts, and refits without the outliers."""
