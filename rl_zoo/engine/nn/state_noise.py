"""gSDE as SAC uses it (Raffin et al. 2021): the gradient flows through the noise, and into the features."""

import numpy as np

from rl_zoo.engine.jit import kernel

F = np.float32


@kernel
def noise_and_variance(
    latent: np.ndarray, std: np.ndarray, draws: np.ndarray, noise: np.ndarray, variance: np.ndarray
) -> None:
    """Fill the (batch, actions) results. `std` and the standard normal `draws` are (actions, features)."""
    for i in range(len(latent)):
        for d in range(len(std)):
            total = squares = F(0)
            for h in range(latent.shape[1]):
                scaled = latent[i, h] * std[d, h]
                total += scaled * draws[d, h]
                squares += scaled * scaled
            noise[i, d], variance[i, d] = total, squares


@kernel
def differentiate_noise(
    latent: np.ndarray, std: np.ndarray, draws: np.ndarray, by_noise: np.ndarray, by_variance: np.ndarray,
    by_latent: np.ndarray, by_std: np.ndarray,
) -> None:  # fmt: skip
    """From the loss's gradients by those results, add to `by_latent` and `by_std`."""
    for i in range(len(latent)):
        for d in range(len(std)):
            first, second = by_noise[i, d], F(2) * by_variance[i, d]
            for h in range(latent.shape[1]):
                by_scaled = first * draws[d, h] + second * latent[i, h] * std[d, h]
                by_latent[i, h] += by_scaled * std[d, h]
                by_std[d, h] += by_scaled * latent[i, h]
