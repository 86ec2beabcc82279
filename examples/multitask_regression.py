"""Multi-task regression in which only one mode of the coefficient tensor has low rank.

The tasks form a grid of 4 subjects by 30 conditions, and each has 10 coefficients. The coefficients
of all conditions lie in a subspace of dimension 2, whereas the other two modes have full rank. One
task in ten has no training sample.
"""

import numpy as np
import schatten as st
from schatten.estimators import TensorRegressor
from sklearn.linear_model import RidgeCV

feature_count, task_shape, samples_per_task = 10, (4, 30), 8
rng = np.random.default_rng(0)
truth = st.datasets.random_tucker((feature_count, *task_shape), (8, 4, 2), rms=1)

has_samples = rng.random(task_shape) > 0.1
tasks = np.repeat(np.argwhere(has_samples), samples_per_task, axis=0)
X = rng.standard_normal((len(tasks), feature_count))
y = np.vecdot(X, truth[:, *tasks.T].T) + 0.5 * rng.standard_normal(len(tasks))

ridge = np.zeros_like(truth)
for task in np.argwhere(has_samples):
    is_in_task = (tasks == task).all(axis=1)
    model = RidgeCV(np.geomspace(1e-2, 1e2, 10), fit_intercept=False)
    ridge[:, *task] = model.fit(X[is_in_task], y[is_in_task]).coef_

estimates = {"ridge for each task": ridge}
for name, norm in [("overlapped", st.Overlapped()), ("scaled latent", st.Latent(weights="scaled"))]:
    model = TensorRegressor(norm, fit_intercept=False, task_shape=task_shape)
    estimates[name] = model.fit(X, y, tasks=tasks).coef_

for name, estimate in estimates.items():
    errors = [
        np.linalg.norm((estimate - truth)[:, mask]) / np.linalg.norm(truth[:, mask])
        for mask in (has_samples, ~has_samples)
    ]
    print(f"{name:20} error {errors[0]:.3f} with samples, error {errors[1]:.3f} without")
