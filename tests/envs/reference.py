"""What an agent should be shown, worked out plainly from an env's log. It uses nothing of rl_zoo or SB3."""

import numpy as np
from gymnasium import spaces

TIME_LIMIT, SKIP, DELAY, CLOCK = 4, 2, 3, 10


def leaves(value, path=""):
    """The parts of a nested space or value, by their names in the manual. A plain one has the name ''."""
    if isinstance(value, dict | spaces.Dict):
        children = value.items()
    elif isinstance(value, tuple | spaces.Tuple):
        children = enumerate(value)
    else:
        return {path: value}
    named = (leaves(child, f"{path}/{key}".lstrip("/")) for key, child in children)
    return {name: leaf for parts in named for name, leaf in parts.items()}


def is_picture(space):
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3


def choice_counts(space):
    """For each entry of a discrete space, its lowest value and its number of values. None for a continuous one."""
    if isinstance(space, spaces.Box):
        low, high = space.low.astype(int).ravel(), space.high.astype(int).ravel()
        return None if space.dtype.kind == "f" else list(zip(low, high - low + 1, strict=True))
    if isinstance(space, spaces.MultiBinary):
        return [(0, 2)] * space.n
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return list(zip(np.ravel(space.start), np.ravel(counts), strict=True))


def action_columns(space):
    """The names of an action's parts in the order of the agent's row, its choices, and the bounds of the rest."""
    parts = dict(sorted(leaves(space).items()))
    discrete = [name for name, part in parts.items() if choice_counts(part)]
    boxes = {name: part for name, part in parts.items() if name not in discrete}
    choices = [choice for name in discrete for choice in choice_counts(parts[name])]
    low, high = (np.array([x for box in boxes.values() for x in getattr(box, end).flat]) for end in ("low", "high"))
    return [*discrete, *boxes], choices, low, high


def row_of_env_action(space, action):
    return np.concatenate([np.ravel(leaves(action)[name]) for name in action_columns(space)[0]]).astype(float)


def row_for_env(space, chosen, is_scaled):
    """What the env should get for the agent's row. Where that is scaled, its continuous values run from -1 to 1."""
    _, choices, low, high = action_columns(space)
    counted, values = np.split(np.ravel(chosen).astype(float), [len(choices)])
    values = low + (values + 1) / 2 * (high - low) if is_scaled else values
    return np.concatenate([counted + [start for start, _ in choices], values.clip(low, high)])


def _observing(episode, observe):
    return [{**entry, "observation": observe(step)} for step, entry in enumerate(episode)]


def _time_limit(episode, space):
    assert len(episode) <= TIME_LIMIT + 1
    return [{**entry, "truncated": True} if step == TIME_LIMIT else entry for step, entry in enumerate(episode)], space


def _frame_skip(episode, space):
    groups = [episode[start : start + SKIP] for start in range(1, len(episode), SKIP)]
    for group in groups:
        np.testing.assert_equal(group[0]["action"], group[-1]["action"])
    return [episode[0], *({**group[-1], "reward": sum(step["reward"] for step in group)} for group in groups)], space


def _delay(episode, space):
    result, owed = episode[:1], 0
    for step, entry in enumerate(episode[1:], 1):
        owed += entry["reward"]
        paid = owed if step % DELAY == 0 or entry["terminated"] or entry["truncated"] else 0
        result, owed = [*result, {**entry, "reward": paid}], owed - paid
    return result, space


def _clip_reward(episode, space):
    return [episode[0], *({**entry, "reward": np.clip(entry["reward"], -1, 1)} for entry in episode[1:])], space


def _flatten(episode, space):
    flat = _observing(episode, lambda step: spaces.flatten(space, episode[step]["observation"]))
    return flat, spaces.Box(0, 1, (spaces.flatdim(space),))


def _clock(episode, space):
    timed = _observing(episode, lambda step: np.append(episode[step]["observation"].astype(float), step / CLOCK))
    return timed, spaces.Box(0, 1, timed[0]["observation"].shape)


def _history(episode, space):
    """The last two observations, and then the last two actions, of which there are two numbers each."""
    seen = [np.zeros(space.shape), *(entry["observation"] for entry in episode)]
    taken = [np.zeros(2), np.zeros(2), *(entry["action"] for entry in episode[1:])]
    joined = _observing(episode, lambda step: np.concatenate([*seen[step : step + 2], *taken[step : step + 2]]))
    return joined, spaces.Box(0, 1, joined[0]["observation"].shape)


# By name: the wrapper as a config names it, and what it makes of an episode and of the observation space.
WRAPPERS = {
    "limit": ({"gymnasium.wrappers.TimeLimit": {"max_episode_steps": TIME_LIMIT}}, _time_limit),
    "skip": ({"rl_zoo.wrappers.FrameSkip": {"skip": SKIP}}, _frame_skip),
    "delay": ({"rl_zoo.wrappers.DelayedRewardWrapper": {"delay": DELAY}}, _delay),
    "clip": ({"gymnasium.wrappers.ClipReward": {"min_reward": -1, "max_reward": 1}}, _clip_reward),
    "flatten": ("gymnasium.wrappers.FlattenObservation", _flatten),
    "clock": ({"rl_zoo.wrappers.ElapsedTimeWrapper": {"max_steps": CLOCK}}, _clock),
    "history": ("rl_zoo.wrappers.HistoryWrapper", _history),
}


class Moments:
    """The mean and the variance of all the rows so far, from the tiny prior with which SB3 starts."""

    def __init__(self):
        self.rows = []

    def add(self, rows):
        self.rows.extend(rows)
        rows, prior = np.array(self.rows, float), 1e-4
        self.mean = rows.sum(axis=0) / (len(rows) + prior)
        self.var = (((rows - self.mean) ** 2).sum(axis=0) + prior * (1 + self.mean**2)) / (len(rows) + prior)

    @property
    def std(self):
        return np.sqrt(self.var + 1e-8)


class View:
    """Counts from 0, normalises, stacks and puts channels first.

    :param scaled: the names of the parts that are normalised
    :param scales_stacks: whether whole stacks are normalised, as for a replay buffer, and not single frames
    """

    def __init__(self, space, scaled, clip, depth, scales_stacks):
        self.spaces, self.clip, self.depth, self.scales_stacks = leaves(space), clip, depth, scales_stacks
        self.moments = {name: Moments() for name in scaled}

    def frame(self, observation):
        parts = leaves(observation)
        return {name: np.asarray(parts[name], float) - getattr(part, "start", 0) for name, part in self.spaces.items()}

    def stack(self, frames):
        """Zeros stand for the frames before an episode's start."""
        stacks = {}
        for name, space in self.spaces.items():
            kept = ([0 * frames[0][name]] * self.depth + [frame[name] for frame in frames])[-self.depth :]
            has_planes = is_picture(space) and space.shape[0] == 1
            # A normalised picture is no longer one: it is stacked and left as any other array is.
            is_plain = not is_picture(space) or (name in self.moments and not self.scales_stacks)
            stack = kept[0] if self.depth == 1 else np.concatenate(kept, 0 if has_planes and not is_plain else -1)
            stacks[name] = stack if is_plain or has_planes else stack.transpose(2, 0, 1)
        return stacks

    def update(self, observations):
        for name, moments in self.moments.items():
            moments.add([parts[name] for parts in observations])

    def scale(self, parts):
        scaled = {name: (parts[name] - moments.mean) / moments.std for name, moments in self.moments.items()}
        return parts | {name: value.clip(-self.clip, self.clip) for name, value in scaled.items()}

    def unscale(self, parts):
        return parts | {name: parts[name] * moments.std + moments.mean for name, moments in self.moments.items()}

    def raw(self, frames):
        """What the statistics are taken of."""
        return self.stack(frames) if self.scales_stacks else frames[-1]

    def shown(self, frames, scaled_frames):
        """The policy's input. Each frame is scaled by the statistics of its moment, and kept in `scaled_frames`."""
        if self.scales_stacks:
            return self.scale(self.stack(frames))
        scaled_frames.append(self.scale(frames[-1]))
        return self.stack(scaled_frames)


def transitions(envs, view, gamma, scales_rewards, is_training=True):
    """For each step, a list of each env's transition. `envs` holds each env's episodes, as its wrappers give them."""
    pending = [iter([entry for episode in episodes for entry in episode]) for episodes in envs]
    starts = [next(entries) for entries in pending]
    frames, scaled = [[view.frame(entry["observation"])] for entry in starts], [[] for _ in envs]
    returns, return_moments = np.zeros(len(envs)), Moments()

    def begin_step():
        if is_training:
            view.update([view.raw(own) for own in frames])
        return [
            {"seen": view.shown(own, kept), "raw": view.stack(own), "is_first": len(own) == 1, "mask": start["mask"]}
            for own, kept, start in zip(frames, scaled, starts, strict=True)
        ]

    before = begin_step()
    while all(steps := [next(entries, None) for entries in pending]):
        ended = {}
        for index, step in enumerate(steps):
            frames[index].append(view.frame(step["observation"]))
            starts[index] = step
            if step["terminated"] or step["truncated"]:
                ended[index], starts[index] = (frames[index], scaled[index]), next(pending[index])
                frames[index], scaled[index] = [view.frame(starts[index]["observation"])], []
        after = begin_step()
        rewards = np.array([step["reward"] for step in steps])
        returns = returns * gamma + rewards
        return_moments.add(returns)
        returns[list(ended)] = 0
        paid = (rewards / return_moments.std).clip(-10, 10) if scales_rewards else rewards
        for index, (row, step) in enumerate(zip(before, steps, strict=True)):
            row |= {key: step[key] for key in ("action", "reward", "terminated")}
            row |= {"paid": paid[index], "is_last": index in ended, "reward_std": return_moments.std}
            row["next_seen"] = view.shown(*ended[index]) if index in ended else after[index]["seen"]
            # SB3 gets an episode's last observation back from the normalised one, so that stays clipped.
            is_unscaled = index in ended and (view.scales_stacks or view.depth == 1)
            row["next_raw"] = view.unscale(row["next_seen"]) if is_unscaled else after[index]["raw"]
        yield before
        before = after
