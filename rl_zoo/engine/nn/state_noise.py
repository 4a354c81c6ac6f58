"""gSDE as SAC uses it (Raffin et al. 2021): the gradient flows through the noise, and into the features."""

from rl_zoo.engine.jit import F, Matrix, kernel


@kernel
def noise_and_variance(latent: Matrix, std: Matrix, draws: Matrix, noise: Matrix, variance: Matrix) -> None:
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
    latent: Matrix, std: Matrix, draws: Matrix, grad_noise: Matrix, grad_variance: Matrix,
    grad_latent: Matrix, grad_std: Matrix,
) -> None:  # fmt: skip
    """From the loss's gradients at those results, add to `grad_latent` and `grad_std`."""
    for i in range(len(latent)):
        for d in range(len(std)):
            first, second = grad_noise[i, d], F(2) * grad_variance[i, d]
            for h in range(latent.shape[1]):
                grad_scaled = first * draws[d, h] + second * latent[i, h] * std[d, h]
                grad_latent[i, h] += grad_scaled * std[d, h]
                grad_std[d, h] += grad_scaled * latent[i, h]
