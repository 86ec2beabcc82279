"""Low-rank tensor regression and classification, from fewer samples than there are coefficients.

Each estimator selects `lam` by cross-validation, as the ridge baselines do.
"""

import numpy as np
import schatten as st
from schatten.estimators import TensorClassifier, TensorRegressor
from sklearn.linear_model import RidgeClassifierCV, RidgeCV

shape, training_count = (10, 10, 8), 500
rng = np.random.default_rng(0)
truth = st.datasets.random_tucker(shape, 2, rms=1)
X = rng.standard_normal((training_count + 2000, *shape))
y = np.tensordot(X, truth, 3) + 5 + rng.standard_normal(len(X))
rows, training, test = X.reshape(len(X), -1), slice(training_count), slice(training_count, None)
alphas = np.geomspace(1e-2, 1e4, 20)

for name, model, samples in [
    ("ridge", RidgeCV(alphas), rows),
    ("overlapped norm", TensorRegressor("overlapped"), X),
]:
    coefficients = model.fit(samples[training], y[training]).coef_.reshape(shape)
    print(f"{name:16} error {np.linalg.norm(coefficients - truth) / np.linalg.norm(truth):.3f}")

labels = y > 5
for name, model, samples in [
    ("ridge", RidgeClassifierCV(alphas), rows),
    ("overlapped norm", TensorClassifier("overlapped"), X),
]:
    model.fit(samples[training], labels[training])
    print(f"{name:16} accuracy {model.score(samples[test], labels[test]):.3f}")
