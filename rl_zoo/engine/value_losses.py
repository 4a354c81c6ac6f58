"""The losses of value functions. Each overwrites the network's outputs with the loss's gradient at them."""

from rl_zoo.engine.jit import F, Indices, Matrix, Vector, kernel


@kernel
def chosen_action_loss(
    q: Matrix, actions: Indices, targets: Vector, weights: Vector, is_huber: bool, errors: Vector
) -> float:
    """The weighted mean Huber or squared error of each row's action (Mnih et al. 2015). Fills the absolute `errors`."""
    n, loss = len(q), 0.0
    for i in range(n):
        error = q[i, actions[i]] - targets[i]
        errors[i] = abs(error)
        slope = min(max(error, F(-1)), F(1)) if is_huber else 2 * error
        loss += weights[i] * (slope * (error - slope / 2) if is_huber else error * error)
        for j in range(q.shape[1]):
            q[i, j] = 0
        q[i, actions[i]] = weights[i] * slope / n
    return loss / n


@kernel
def quantile_loss(quantiles: Matrix, targets: Matrix, scales: Vector, losses: Vector) -> None:
    """The quantile Huber loss (Dabney et al. 2018), summed over all of a row's pairs, into `losses`.

    The gradient is that of the sum of `losses * scales`.
    """
    n_quantiles = quantiles.shape[1]
    for i in range(len(quantiles)):
        loss = F(0)
        for j in range(n_quantiles):
            level, estimate, gradient = F((j + 0.5) / n_quantiles), quantiles[i, j], F(0)
            for k in range(targets.shape[1]):
                error = targets[i, k] - estimate
                slope = F(1) if error > 1 else F(-1) if error < -1 else error
                weight = F(1) - level if error < 0 else level
                loss += weight * slope * (error - F(0.5) * slope)
                gradient -= weight * slope
            quantiles[i, j] = gradient * scales[i]
        losses[i] = loss
