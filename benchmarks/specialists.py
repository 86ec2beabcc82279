"""Compares the recovery calls with each field's own tool, in RMSE and in wall time.

Our calls get only the data. BM3D and BM4D are given the noise level, and the inpainting of
impulses is given their positions. The peers are no dependencies of the project, and `bm3d` and
`bm4d` have a non-commercial licence. Install them in an environment of its own:

    pip install bm3d bm4d dipy scikit-image
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import schatten as st
from scipy import ndimage

from . import measurement
from .image_inputs import (
    add_varying_noise,
    make_noise_map,
    make_panning_video,
    simulate_diffusion_series,
)
from .reference_data import load_indian_pines

TINY_LENGTH = 24


@dataclass(frozen=True)
class Case:
    function: Callable[[np.ndarray], st.Estimate]
    data: np.ndarray
    expected: np.ndarray
    peer_name: str
    run_peer: Callable[[np.ndarray], np.ndarray]


def load_image(name, length=256):
    from skimage import data

    return getattr(data, name)()[:length, -length:] / 255


def run_bm3d(data, sigma):
    import bm3d

    return (bm3d.bm3d_rgb if data.ndim == 3 else bm3d.bm3d)(data, sigma)


def run_bm4d(data, sigma):
    import bm4d

    return bm4d.bm4d(data, sigma)


def run_eigenimage_bm3d(data, sigma):
    """Apply BM3D to each principal component above the noise, as FastHyDe does."""
    pixels = data.reshape(-1, data.shape[-1])
    values, axes = np.linalg.svd(pixels, full_matrices=False)[1:]
    axes = axes[values > 1.01 * sigma * np.sqrt(pixels.shape).sum()]
    components = np.moveaxis(data @ axes.T, -1, 0)
    return (
        np.dstack([np.ptp(c) * run_bm3d(c / np.ptp(c), sigma / np.ptp(c)) for c in components])
        @ axes
    )


def run_mppca(data):
    from dipy.denoise.localpca import mppca

    return mppca(data, patch_radius=2)


def run_biharmonic(data):
    from skimage.restoration import inpaint_biharmonic

    planes = np.moveaxis(np.atleast_3d(data), -1, 0)
    results = [inpaint_biharmonic(np.nan_to_num(plane), np.isnan(plane)) for plane in planes]
    return np.dstack(results).reshape(data.shape)


def build_denoise_case(expected, sigma, peer_name="BM3D", run_peer=run_bm3d):
    data = add_varying_noise(expected, sigma)
    return Case(st.denoise, data, expected, peer_name, functools.partial(run_peer, sigma=sigma))


def build_diffusion_case():
    expected = simulate_diffusion_series((48, 48, 12), 33)
    data = add_varying_noise(expected, make_noise_map(expected.shape, 0.03))
    return Case(st.denoise, data, expected, "MP-PCA", run_mppca)


def build_inpainting_case(expected, missing_rate, width=0):
    """Hide random pixels or, with a `width` in pixels, random spots."""
    field = ndimage.gaussian_filter(np.random.default_rng(2).random(expected.shape[:2]), width)
    data = expected.copy()
    data[field < np.quantile(field, missing_rate)] = np.nan
    return Case(st.complete, data, expected, "biharmonic", run_biharmonic)


def build_video_completion_case():
    expected = make_panning_video(96, 16)
    return Case(
        st.complete, st.datasets.hide(expected, 0.7), expected, "biharmonic", run_biharmonic
    )


def build_impulse_case(expected, rate, has_fixed_values):
    rng = np.random.default_rng(3)
    is_impulse, values = rng.random(expected.shape) < rate, rng.random(expected.shape)
    data = np.where(is_impulse, values.round() if has_fixed_values else values, expected)
    if has_fixed_values:
        masked = np.where(is_impulse, np.nan, data)
        return Case(st.robust_pca, data, expected, "biharmonic", lambda _: run_biharmonic(masked))
    median = functools.partial(ndimage.median_filter, size=3, axes=(0, 1))
    return Case(st.robust_pca, data, expected, "3x3 median", median)


SECTIONS = {
    "denoise": {
        "astronaut, sigma 10/255": lambda: build_denoise_case(load_image("astronaut"), 10 / 255),
        "coffee, sigma 50/255": lambda: build_denoise_case(load_image("coffee"), 50 / 255),
        "coins, sigma 25/255": lambda: build_denoise_case(load_image("coins"), 25 / 255),
        "grass, sigma 10/255": lambda: build_denoise_case(load_image("grass"), 10 / 255),
        "Indian Pines": lambda: build_denoise_case(
            load_indian_pines(), 0.1, "BM3D on eigenimages", run_eigenimage_bm3d
        ),
        "panning video": lambda: build_denoise_case(
            make_panning_video(96, 16), 0.1, "BM4D", run_bm4d
        ),
        "diffusion MRI, noise map": build_diffusion_case,
    },
    "complete": {
        "astronaut, 50% of pixels": lambda: build_inpainting_case(load_image("astronaut"), 0.5),
        "coins, 95% of pixels": lambda: build_inpainting_case(load_image("coins"), 0.95),
        "coffee, 10% in spots": lambda: build_inpainting_case(load_image("coffee"), 0.1, 3),
        "grass, 70% of pixels": lambda: build_inpainting_case(load_image("grass"), 0.7),
        "panning video, 70% of pixels": build_video_completion_case,
    },
    "robust_pca": {
        "astronaut, 30% salt and pepper": lambda: build_impulse_case(
            load_image("astronaut"), 0.3, True
        ),
        "coins, 10% salt and pepper": lambda: build_impulse_case(load_image("coins"), 0.1, True),
        "coffee, 10% random impulses": lambda: build_impulse_case(load_image("coffee"), 0.1, False),
    },
}


def measure_case(name, case, is_tiny):
    """Print the result of `case`, and return our RMSE over the peer's and our speedup."""
    crop = np.s_[:TINY_LENGTH, :TINY_LENGTH] if is_tiny else ...
    data, expected = case.data[crop], case.expected[crop]
    is_scored = np.isnan(data) if case.function is st.complete else ...
    seconds, estimate = measurement.measure_after_idle(lambda: case.function(data).tensor, 0)
    peer_seconds, peer_estimate = measurement.measure_once(lambda: case.run_peer(data)[crop])
    error, peer_error = (
        measurement.compute_rms((x - expected)[is_scored]) for x in (estimate, peer_estimate)
    )
    measurement.print_case(
        name,
        f"RMSE {error:.4f} in {seconds:5.2f} s | {peer_error:.4f} in {peer_seconds:5.2f} s, "
        f"{case.peer_name:20}| ratio {error / peer_error:.2f}, {peer_seconds / seconds:.2g}x",
    )
    return error / peer_error, peer_seconds / seconds


def main():
    arguments = measurement.create_parser(__doc__, SECTIONS).parse_args()
    measurement.print_environment(arguments.tiny)
    for section in arguments.sections:
        print(section)
        results = [
            measure_case(n, build(), arguments.tiny) for n, build in SECTIONS[section].items()
        ]
        for name, ratios in zip(
            ("error ratio", "speedup"), zip(*results, strict=True), strict=True
        ):
            measurement.print_summary(name, ratios)


if __name__ == "__main__":
    main()
