"""gSDE as SAC uses it (Raffin et al. 2021): the gradient flows through the noise, and into the features."""

import numpy as np

from rl_zoo.engine.jit import F, kernel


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
def noise_backward(
    latent: np.ndarray, std: np.ndarray, draws: np.ndarray, grad_noise: np.ndarray, grad_variance: np.ndarray,
    grad_latent: np.ndarray, grad_std: np.ndarray,
) -> None:  # fmt: skip
    """From the loss's gradients at those results, add to `grad_latent` and `grad_std`."""
    for i in range(len(latent)):
        for d in range(len(std)):
            first, second = grad_noise[i, d], F(2) * grad_variance[i, d]
            for h in range(latent.shape[1]):
                grad_scaled = first * draws[d, h] + second * latent[i, h] * std[d, h]
                grad_latent[i, h] += grad_scaled * std[d, h]
                grad_std[d, h] += grad_scaled * latent[i, h]
