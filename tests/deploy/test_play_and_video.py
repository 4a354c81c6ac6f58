import os
import subprocess
from pathlib import Path

import imageio_ffmpeg
import pytest
from PIL import Image

from tests.helpers import QUICK, TOYS, wait_for

WALK = f"--env {TOYS}:Walk {QUICK}"


def frames(path):
    return imageio_ffmpeg.count_frames_and_secs(str(path))[0]


def test_enjoy_takes_the_latest_run_that_has_a_model(zoo):
    zoo.refuses("enjoy --algo ppo --env CartPole-v1", "No run of ppo on CartPole-v1", "train")
    first, second = (zoo.train(f"{QUICK} --save-freq 64") for _ in range(2))
    zoo.crash(f"train {QUICK}", at_step=2)
    result = zoo("enjoy --algo ppo --env CartPole-v1 --episodes 2")
    assert f"{second}/CartPole-v1.zip" in result.err
    assert "There is no display" in result.err
    assert "over 2 episodes" in result.out
    for flags, model in [
        ("--exp-id 1", first / "CartPole-v1.zip"),
        ("--load-best", second / "best_model.zip"),
        ("--load-checkpoint 64", second / "rl_model_64_steps.zip"),
        ("--load-last-checkpoint", second / "rl_model_128_steps.zip"),
    ]:
        assert str(model) in zoo(f"enjoy -f logs -n 1 --no-render {flags}").err
    zoo.refuses("enjoy --load-checkpoint 5", "no checkpoint at step 5", "rl_model_64_steps.zip")


def test_enjoy_prints_steps_and_logs_rewards(zoo):
    zoo.train(f"{WALK} normalize:true")
    assert "Step 3: action" in zoo("enjoy -n 20 --print-steps --reward-log played --stochastic -P").out
    assert len(Path("played/0.monitor.csv").read_text().splitlines()) == 4
    assert "reward 10.00" not in zoo("enjoy -n 10 --norm-reward").out


def test_enjoy_opens_a_window_that_escape_closes(zoo):
    zoo.train(QUICK)
    reader, writer = os.pipe()
    zoo.spawn(["Xvfb", "-displayfd", writer, "-nolisten", "tcp"], pass_fds=[writer])
    screen = {**os.environ, "DISPLAY": f":{int(os.read(reader, 16))}"}

    def xdotool(*words):
        return subprocess.run(["xdotool", *words], env=screen, capture_output=True, text=True).stdout.split()

    process = zoo.start("enjoy -n 1e6", env=screen)
    wait_for(lambda: "Episode 1" in process.output())
    (window,) = xdotool("search", "--class", ".")
    assert xdotool("getwindowname", window) == ["ppo", "on", "CartPole-v1"]
    assert "600x400" in xdotool("getwindowgeometry", window)
    xdotool("windowfocus", "--sync", window, "key", "Escape")
    assert process.wait(30) == 0


def test_video_formats_and_layouts(zoo):
    run = zoo.train(f"{WALK} --save-freq 64")
    zoo("record-video -n 25")
    assert frames(run / "videos" / "final-model-ppo-Walk-step-0-to-step-25.mp4") == 25
    zoo("record-video --episodes 1 -o 'my agent.gif'")
    assert Image.open("my agent.gif").n_frames == 10
    zoo("record-video --episodes 3 --per-episode -o clips")
    assert [frames(path) for path in Path("clips").iterdir()] == [10] * 3
    zoo("record-video --montage -n 6 -o all.mp4")
    assert frames("all.mp4") == 18


@pytest.mark.parametrize("env", ["CartPole-v1", "ALE/Breakout-v5", "HopperBulletEnv-v0", "Hopper-v5"])
def test_real_envs_are_filmed(zoo, env):
    zoo.train(f"--env {env} {QUICK} n_envs:1 -n 16 --eval-freq -1")
    # Another process: MuJoCo picks its renderer once, at import.
    process = zoo.start("record-video -n 4 -o film.mp4", fresh=True) if env == "Hopper-v5" else None
    assert (process.wait(120) if process else zoo("record-video -n 4 -o film.mp4").code) == 0
    assert frames("film.mp4") == 4


def test_an_env_that_draws_nothing_gives_an_error_and_no_file(zoo):
    zoo.train(f"--env {TOYS}:Blind {QUICK}")
    zoo.refuses("record-video -o film.mp4", "draws no picture")
    assert not list(Path().glob("*film*"))
