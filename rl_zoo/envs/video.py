"""Frames from an env, and MP4 and GIF files from frames."""

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import tile_images

from rl_zoo.core import files
from rl_zoo.core.errors import ZooError

_GIF_FILTER = (
    "fps='min(source_fps,25)',split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
)
# H.264 needs even sides.
_MP4_FILTER = "pad=ceil(iw/2)*2:ceil(ih/2)*2"


def grab_frame(env: VecEnv) -> np.ndarray:
    """One RGB picture of all the envs."""
    try:
        images = env.get_images()
    except NotImplementedError:
        images = [None]
    if not all(isinstance(image, np.ndarray) and image.ndim in (2, 3) for image in images):
        raise ZooError(
            "This env draws no picture. Its render() must return an RGB array when render_mode is 'rgb_array'."
        )
    frames = np.stack([np.atleast_3d(image)[..., :3] for image in images])  # type: ignore[arg-type]
    if frames.dtype.kind == "f" and frames.max() <= 1:
        frames = frames * 255
    return tile_images(list(np.broadcast_to(frames.astype(np.uint8), (*frames.shape[:3], 3))))


def frame_rate(env: VecEnv) -> float:
    """Agent steps per second of the env's own time."""
    metadata: dict[str, Any] = env.unwrapped.metadata
    return min(max(float(metadata.get("render_fps") or 30), 1), 60)


def write_video(path: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    """Stream frames to an MP4 or a GIF, by the suffix. There must be at least one."""
    import imageio_ffmpeg

    frames = iter(frames)
    first = next(frames)
    is_gif = path.suffix == ".gif"
    with files.replacing(path.resolve()) as scratch:
        writer = imageio_ffmpeg.write_frames(
            str(scratch),
            (first.shape[1], first.shape[0]),
            fps=rate,
            codec="gif" if is_gif else "libx264",
            pix_fmt_out="pal8" if is_gif else "yuv420p",
            quality=None if is_gif else 6,
            macro_block_size=1,
            ffmpeg_log_level="error",
            output_params=["-vf", _GIF_FILTER if is_gif else _MP4_FILTER],
        )
        with contextlib.closing(writer):
            writer.send(None)
            for frame in itertools.chain([first], frames):
                if frame.shape != first.shape:
                    raise ZooError(
                        f"The env's picture changed size, from {first.shape} to {frame.shape}. A video needs one size."
                    )
                writer.send(np.ascontiguousarray(frame))
        if not scratch.exists() or scratch.stat().st_size == 0:
            raise ZooError(f"ffmpeg could not write {path}. Check the free space, and that the folder is writable.")
