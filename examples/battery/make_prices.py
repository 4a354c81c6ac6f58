"""Write the tutorial's files of hourly prices. They are synthetic: two daily peaks, slow drift, noise and spikes."""

from pathlib import Path

import numpy as np
from scipy.signal import lfilter

# The weeks in each file, and how deep the midday dip of solar power is.
FILES = {"train": (52, 25), "validation": (13, 25), "summer": (13, 60), "test": (13, 25)}


def prices(weeks, solar, rng):
    hour = np.arange(weeks * 168) % 24

    def peak(at, width):
        return np.exp(-0.5 * ((hour - at) / width) ** 2)

    shape = 25 * peak(8, 1.5) + 55 * peak(19, 2) - solar * peak(13, 2) - 25 * peak(3, 2.5)
    drift = lfilter([1], [1, -0.995], rng.normal(0, 1.5, len(hour)))
    noise = lfilter([1], [1, -0.6], rng.normal(0, 7, len(hour)))
    spikes = (rng.random(len(hour)) < 0.01) * rng.exponential(80, len(hour))
    return 80 + shape + drift + noise + spikes


if __name__ == "__main__":
    for seed, (name, (weeks, solar)) in enumerate(FILES.items()):
        rows = (f"{hour},{price:.1f}\n" for hour, price in enumerate(prices(weeks, solar, np.random.default_rng(seed))))
        Path(__file__).with_name(f"{name}.csv").write_text("hour,price\n" + "".join(rows))
