"""Recording an agent."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.deploy.play import Playback
from rl_zoo.envs.video import frame_rate, grab_frame, write_video
from rl_zoo.experiment.agent import Agent


def _checkpoint_step(agent: Agent) -> int | None:
    return next((step for step, path in agent.run.checkpoints().items() if path.name == agent.path.name), None)


def video_stem(agent: Agent, playback: Playback) -> str:
    """The name that RL Baselines3 Zoo gives the file."""
    step = _checkpoint_step(agent)
    model = "best-model" if agent.path.name == agent.run.best_model.name else "final-model"
    model = model if step is None else f"checkpoint-{step}"
    # Lone zips may share a folder, and with it the folder of their videos.
    model = model if agent.run.exists() else agent.path.stem
    length = f"-step-0-to-step-{playback.steps}" if playback.steps else ""
    return f"{model}-{agent.config.algo}-{agent.config.env_name}{length}"


def _frames(agent: Agent, env: VecEnv, playback: Playback) -> Iterator[tuple[int, np.ndarray]]:
    """The picture before each step, with the number of its episode."""
    steps, episode = agent.play(env, playback.seed, playback.deterministic), 1
    for _ in itertools.islice(itertools.count(), playback.steps):
        yield episode, grab_frame(env)
        episode += "episode" in next(steps).infos[0]
        if playback.episodes is not None and episode > playback.episodes:
            return


def record(agent: Agent, playback: Playback, path: Path, *, per_episode: bool = False) -> list[Path]:
    written = []
    with contextlib.closing(agent.make_env(playback.n_envs, playback.seed, "rgb_array")) as env:
        for episode, frames in itertools.groupby(
            _frames(agent, env, playback), key=lambda pair: pair[0] if per_episode else 0
        ):
            stem = re.sub(r"-step-0-to-step-\d+$", "", path.stem)
            written.append(path.with_stem(f"{stem}-episode-{episode}") if per_episode else path)
            write_video(written[-1], (frame for _, frame in frames), playback.rate or frame_rate(env))
    return written


def _captioned(frame: np.ndarray, text: str) -> np.ndarray:
    import cv2

    scale = min(max(frame.shape[1] / 700, 0.35), 1.0)
    banner = np.full((2 * round(20 * scale), frame.shape[1], 3), 32, np.uint8)
    cv2.putText(
        banner, text, (6, round(28 * scale)), cv2.FONT_HERSHEY_SIMPLEX, 0.8 * scale, (255, 255, 255), 1, cv2.LINE_AA
    )
    return np.concatenate([banner, frame])


def record_montage(agents: Iterable[Agent], playback: Playback, path: Path) -> list[Path]:
    """Each agent in turn from the same seed, so that what changes is the learning."""
    rates = []

    def frames() -> Iterator[np.ndarray]:
        for agent in agents:
            step = _checkpoint_step(agent)
            with contextlib.closing(agent.make_env(playback.n_envs, playback.seed, "rgb_array")) as env:
                rates.append(playback.rate or frame_rate(env))
                caption = "final" if step is None else f"step {step:,}"
                yield from (_captioned(frame, caption) for _, frame in _frames(agent, env, playback))

    remaining = frames()
    first = next(remaining)
    write_video(path, itertools.chain([first], remaining), rates[0])
    return [path]
