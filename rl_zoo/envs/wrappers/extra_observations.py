"""Env wrappers that show the agent something more: a clock, or a TV."""

from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first

from rl_zoo.config.settings import read_fields
from rl_zoo.config.values import choice, integer, optional
from rl_zoo.core.state.listed import ListedState
from rl_zoo.envs.wrappers.general import Env, Reset, Step, Wrapper, box_space


def _channels_and_columns(image: spaces.Box) -> tuple[int, int]:
    return (0, 2) if is_image_space_channels_first(image) else (2, 1)


class _Appender:
    """Appends values from 0 to 1 to a Box: to a flattened vector, or as pixels along one axis of an image."""

    def __init__(self, space: spaces.Box, size: int, as_channels: bool) -> None:
        self.is_image = is_image_space(space)
        self.axis, self.shape = 0, [size]
        if self.is_image:
            channels, columns = _channels_and_columns(space)
            self.axis, self.shape = channels if as_channels else columns, list(space.shape)
            self.shape[self.axis] = size
        self.dtype = np.uint8 if self.is_image else np.promote_types(space.dtype or float, np.float32).type
        self.space = spaces.Box(self(space.low, 0), self(space.high, 1), dtype=self.dtype)

    def __call__(self, observation: np.ndarray, values: Any) -> np.ndarray:
        extra = np.full(self.shape, np.rint(255 * values) if self.is_image else values, self.dtype)
        observation = observation if self.is_image else np.ravel(observation)
        return np.concatenate([observation, extra], self.axis, dtype=self.dtype)


class ElapsedTimeWrapper(Wrapper, ListedState, state="max_steps steps", rebuilt="append"):
    """Observes the share of the episode that has passed: a last entry, an image's last channel, or a Dict's key."""

    KEY = "elapsed_time"

    def __init__(self, env: Env, max_steps: int | None = None) -> None:
        super().__init__(env)
        max_steps = read_fields({"max_steps": max_steps}, {"max_steps": optional(integer(1))})["max_steps"]
        # MiniGrid keeps its own limit.
        limit = max_steps or (env.spec and env.spec.max_episode_steps) or getattr(env.unwrapped, "max_steps", None)
        if not limit:
            raise ValueError("the env has no time limit. Give max_steps")
        self.max_steps, self.steps = limit, 0
        space, self.append = env.observation_space, None
        if isinstance(space, spaces.Dict):
            self.observation_space = spaces.Dict({**space.spaces, self.KEY: spaces.Box(0, 1, (1,))})
        else:
            self.append = _Appender(box_space(space, "or Dict observations"), 1, as_channels=True)
            self.observation_space = self.append.space

    def _with_time(self, observation: Any) -> Any:
        share = min(self.steps / self.max_steps, 1)
        if self.append is None:
            return {**observation, self.KEY: np.array([share], np.float32)}
        return self.append(observation, share)

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        self.steps = 0
        return self._with_time(observation), info

    def step(self, action: Any) -> Step:
        observation, *outcome = self.env.step(action)
        self.steps += 1
        return self._with_time(observation), *outcome  # type: ignore[return-value]


def _pictures(count: int, shape: list[int], space: spaces.Box) -> np.ndarray:
    """Smooth random pictures, the same in every env and run. A vector's are random vectors."""
    generator = np.random.default_rng(0)
    if not is_image_space(space):
        return generator.random((count, *shape), np.float32)
    channels = _channels_and_columns(space)[0]
    height, width = np.delete(shape, channels)
    coarse = generator.random((count * shape[channels], 4, 4), np.float32)
    planes = np.array([Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR) for plane in coarse])
    return np.moveaxis(planes.reshape(count, -1, height, width), 1, 1 + channels)


class NoisyTVWrapper(Wrapper, ListedState, state="button generator picture", rebuilt="append pictures"):
    """Shows a TV beside the observation. It has no bearing on the task, and what it shows next can't be predicted.

    :param show: `noise`, or one of `n_images` random `images`
    :param action: the discrete action that changes the picture, or the index of the continuous one that does so in the
        upper half of its range. With None the picture changes at every step.
    :param size: entries added to a vector (default 32), or columns to an image (default: half its width)
    """

    def __init__(
        self, env: Env, show: str = "noise", action: int | None = None, n_images: int = 30, size: int | None = None
    ) -> None:
        super().__init__(env)
        space, actions = box_space(env.observation_space, "observations"), env.action_space
        if action is not None and not isinstance(actions, spaces.Discrete | spaces.Box):
            raise ValueError(f"`action` needs Discrete or Box actions, not {actions}")
        readers = {
            "show": choice("noise", "images"),
            "action": optional(integer(0, spaces.flatdim(actions) - 1)),
            "n_images": integer(1, 1000),
            "size": optional(integer(1, 4096)),
        }
        given = read_fields({"show": show, "action": action, "n_images": n_images, "size": size}, readers)
        usual_size = -(-space.shape[_channels_and_columns(space)[1]] // 2) if is_image_space(space) else 32
        self.append = _Appender(space, given["size"] or usual_size, as_channels=False)
        self.observation_space = self.append.space
        self.pictures = _pictures(given["n_images"], self.append.shape, space) if given["show"] == "images" else None
        self.button = given["action"]
        # Its own generator, so that a seed gives the same episodes with and without the TV.
        self.generator = np.random.default_rng(0)

    def _change_picture(self) -> None:
        if self.pictures is None:
            self.picture = self.generator.random(self.append.shape, np.float32)
        else:
            self.picture = self.pictures[self.generator.integers(len(self.pictures))]

    def _is_pressed(self, action: Any) -> bool:
        space = self.action_space
        if isinstance(space, spaces.Box):
            return bool(np.ravel(action > (space.low + space.high) / 2)[self.button])
        return bool(action == self.button)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self.generator = np.random.default_rng([seed, 1])
        self._change_picture()
        return self.append(observation, self.picture), info

    def step(self, action: Any) -> Step:
        observation, *outcome = self.env.step(action)
        if self.button is None or self._is_pressed(action):
            self._change_picture()
        return self.append(observation, self.picture), *outcome  # type: ignore[return-value]
