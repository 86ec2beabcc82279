"""asv suites for `denoise` on a large photo and a large diffusion series. They require Linux."""

import tempfile
from pathlib import Path

import numpy as np
import schatten as st

from . import measurement
from .image_inputs import add_varying_noise, load_photo, make_noise_map, simulate_diffusion_series


def make_input(name):
    if name == "photo 4000x3000x3":
        return add_varying_noise(load_photo((4000, 3000)), 0.06)
    series = simulate_diffusion_series((96, 96, 60), 65)
    return add_varying_noise(series, make_noise_map(series.shape, 0.03))


def measure_saved_input(path, thread_count):
    """Return the seconds and the peak memory, in input sizes, of `denoise` on the file `path`."""
    data = np.load(path)
    st.denoise(data[:40, :40].copy())  # loads libraries and starts threads
    initial_bytes = measurement.read_memory_bytes("VmRSS")
    seconds, _ = measurement.measure_once(lambda: st.denoise(data, n_threads=thread_count))
    return seconds, (measurement.read_memory_bytes("VmHWM") - initial_bytes) / data.nbytes


class LargeImages:
    params = (("photo 4000x3000x3", "diffusion 96x96x60x65"),)
    param_names = ("input",)
    timeout = 600

    def setup_cache(self):
        results = {}
        for name in self.params[0]:
            with tempfile.TemporaryDirectory() as directory:
                np.save(path := Path(directory, "data.npy"), make_input(name))
                results[name] = [
                    measurement.run_in_subprocess(measure_saved_input, path, n) for n in (1, 2)
                ]
        return results

    def track_seconds(self, results, name):
        return results[name][1][0]

    def track_peak_memory(self, results, name):
        return max(peak for _, peak in results[name])

    def track_speedup(self, results, name):
        return results[name][0][0] / results[name][1][0]

    track_seconds.unit = "seconds"
    track_peak_memory.unit = "input sizes"
    track_speedup.unit = "speedup of two threads"
