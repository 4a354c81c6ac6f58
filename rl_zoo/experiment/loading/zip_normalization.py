"""Whether an off-policy zip was trained on normalised observations, which SB3 does not record.

It holds `_last_obs` and `_last_original_obs`. Under VecNormalize the first is the second, normalised. Otherwise it is
the observation that the env gave next: a step later, or at the start of a new episode.
"""

import numpy as np
import scipy
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.core.spaces import Parts, parts_of

_STEPS, _RESETS = 300, 50
# A trained agent moves faster than random play, so a step may always cover this share of an entry's range.
_STEP_SHARE = 0.1
# One entry that jumps, as a contact does, must not outweigh the rest.
_MOST_WEIGHT = 4


def _rows(observations: Parts, boxes: dict[str | None, spaces.Box]) -> np.ndarray:
    """A row for each env, of the newest frame if they are stacked."""
    newest = [observations[key][..., -(box.shape or (1,))[-1] :] for key, box in boxes.items()]
    return np.concatenate([part.reshape(len(part), -1) for part in newest], axis=1).astype(float)


def _sample(env: VecEnv, boxes: dict[str | None, spaces.Box]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """First observations, and those before and after each step of random play."""
    firsts = [_rows(parts_of(env.reset()), boxes) for _ in range(_RESETS)]
    seen, goes_on = [firsts[-1]], []
    env.action_space.seed(0)
    for _ in range(_STEPS):
        observations, _, dones, _ = env.step(np.array([env.action_space.sample() for _ in range(env.num_envs)]))
        seen.append(_rows(parts_of(observations), boxes))
        goes_on.append(~dones)
    steps = np.concatenate(goes_on)
    return np.concatenate(firsts), np.concatenate(seen[:-1])[steps], np.concatenate(seen[1:])[steps]


def _breaks_rule(before: np.ndarray, after: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
    """Whether each step breaks an equation that random play kept, such as cos² + sin² = 1. None if it kept none."""
    known, asked = (np.hstack([first, then, then**2]) for first, then in ((starts, ends), (before, after)))
    varies = np.tile([len(np.unique(column)) > len(ends) / 2 for column in ends.T], 3)
    if not varies.any() or len(known) < 3 * varies.sum():
        return None
    known, asked = known[:, varies], asked[:, varies]
    mean, std = known.mean(axis=0), known.std(axis=0) + 1e-12
    _, sizes, equations = np.linalg.svd((known - mean) / std, full_matrices=False)
    equations = equations[sizes < 1e-6 * sizes[0]]
    if not (np.abs(equations[:, varies.sum() // 3 :]) > 0.1).any():
        return None
    asked = (asked - mean) / std
    return np.asarray(np.abs(asked @ equations.T).max(axis=1) > 1e-3 * np.linalg.norm(asked, axis=1))


def _is_like(rows: np.ndarray, firsts: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Whether each row is about as near to the first observations as they are to each other."""
    unit = np.maximum(firsts.std(axis=0), 1e-3 * unit)
    among = scipy.spatial.distance.cdist(firsts / unit, firsts / unit)
    np.fill_diagonal(among, np.inf)
    return np.asarray(
        scipy.spatial.distance.cdist(rows / unit, firsts / unit).min(axis=1) <= 2 * among.min(axis=1).max() + 1e-6
    )


def sign_of_normalization(last: Parts, original: Parts, env: VecEnv) -> str | None:
    """What shows that `last` is `original` normalised, if anything does.

    :param env: the zip's env, with raw observations and no frame stack
    """
    if any(last[key].dtype != original[key].dtype or last[key].shape != original[key].shape for key in last):
        return "its last observation is not of the env's type"
    boxes = {key: part for key, part in parts_of(env.observation_space).items() if isinstance(part, spaces.Box)}
    boxes = {
        key: box for key, box in boxes.items() if box.dtype.kind == "f" and not np.array_equal(last[key], original[key])
    }
    if not boxes:
        return None
    after, before = _rows(last, boxes), _rows(original, boxes)
    low, high = (
        np.concatenate([getattr(box, end).ravel() for box in boxes.values()]).astype(float) for end in ("low", "high")
    )
    firsts, starts, ends = _sample(env, boxes)
    # Some envs leave their own bounds.
    real = np.concatenate([firsts, ends, before])
    is_kept = ((real >= low) & (real <= high)).all()
    if is_kept and ((after < low) | (after > high)).any():
        return "its last observation is outside the env's space"
    span = np.where(high - low < 1e4, high - low, np.ptp(real, axis=0))
    step = np.maximum(np.maximum(np.abs(ends - starts).max(axis=0, initial=0), _STEP_SHARE * span), 1e-9)
    if (is_far := _breaks_rule(before, after, starts, ends)) is None:
        is_far = np.minimum(np.abs(after - before) / step, _MOST_WEIGHT).mean(axis=1) > 1
    is_first = _is_like(after, firsts, step)
    if (is_odd := _breaks_rule(after, after, firsts, firsts)) is not None:
        is_first &= ~is_odd
    if (is_far & ~is_first).mean() > 0.5:
        return "its last observation is not one that the env could have given next"
    return None
