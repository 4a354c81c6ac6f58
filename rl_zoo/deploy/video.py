"""Recording an agent."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.envs.video import frame_rate, grab_frame, write_video
from rl_zoo.experiment.agent import Agent


@dataclass(frozen=True)
class Take:
    """How long to film, in steps or in episodes of the first env, and how to play."""

    steps: int | None
    episodes: int | None
    n_envs: int = 1
    seed: int = 0
    deterministic: bool | None = None
    rate: float | None = None


def _checkpoint_step(agent: Agent) -> int | None:
    return next((step for step, path in agent.run.checkpoints().items() if path.name == agent.path.name), None)


def video_stem(agent: Agent, take: Take) -> str:
    """The name that RL Baselines3 Zoo gives the file."""
    step = _checkpoint_step(agent)
    model = "best-model" if agent.path.name == agent.run.best_model.name else "final-model"
    model = model if step is None else f"checkpoint-{step}"
    length = f"-step-0-to-step-{take.steps}" if take.steps else ""
    return f"{model}-{agent.config.algo}-{agent.config.env_name}{length}"


def _frames(agent: Agent, env: VecEnv, take: Take) -> Iterator[tuple[int, np.ndarray]]:
    """The picture before each step, with the number of its episode."""
    steps, episode = agent.play(env, take.seed, take.deterministic), 1
    for _ in itertools.islice(itertools.count(), take.steps):
        yield episode, grab_frame(env)
        episode += "episode" in next(steps).infos[0]
        if take.episodes is not None and episode > take.episodes:
            return


def record(agent: Agent, take: Take, path: Path, *, per_episode: bool = False) -> list[Path]:
    written = []
    with contextlib.closing(agent.make_env(take.n_envs, take.seed, "rgb_array")) as env:
        for episode, frames in itertools.groupby(
            _frames(agent, env, take), key=lambda pair: pair[0] if per_episode else 0
        ):
            stem = re.sub(r"-step-0-to-step-\d+$", "", path.stem)
            written.append(path.with_stem(f"{stem}-episode-{episode}") if per_episode else path)
            write_video(written[-1], (frame for _, frame in frames), take.rate or frame_rate(env))
    return written


def _captioned(frame: np.ndarray, text: str) -> np.ndarray:
    import cv2

    scale = min(max(frame.shape[1] / 700, 0.35), 1.0)
    banner = np.full((2 * round(20 * scale), frame.shape[1], 3), 32, np.uint8)
    cv2.putText(
        banner, text, (6, round(28 * scale)), cv2.FONT_HERSHEY_SIMPLEX, 0.8 * scale, (255, 255, 255), 1, cv2.LINE_AA
    )
    return np.concatenate([banner, frame])


def record_montage(agents: Iterable[Agent], take: Take, path: Path) -> list[Path]:
    """Each agent in turn from the same seed, so that what changes is the learning."""
    rates = []

    def frames() -> Iterator[np.ndarray]:
        for agent in agents:
            step = _checkpoint_step(agent)
            with contextlib.closing(agent.make_env(take.n_envs, take.seed, "rgb_array")) as env:
                rates.append(take.rate or frame_rate(env))
                caption = "final" if step is None else f"step {step:,}"
                yield from (_captioned(frame, caption) for _, frame in _frames(agent, env, take))

    remaining = frames()
    first = next(remaining)
    write_video(path, itertools.chain([first], remaining), rates[0])
    return [path]
