"""`--track`, with W&B in its offline mode."""

import json
import struct
from pathlib import Path

import pytest
import wandb
from stable_baselines3.common.callbacks import BaseCallback
from wandb.proto.wandb_internal_pb2 import Record

from tests.helpers import QUICK, TOYS, weights


class Holder(BaseCallback):
    """Takes the W&B run when it is made."""

    def __init__(self):
        super().__init__()
        self.log = wandb.run.log

    def _on_step(self):
        if self.n_calls == 1:
            self.log({"held": 1})
        return True


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb-home"))
    yield
    wandb.teardown()


def records(folder):
    """What `wandb sync` would upload. The file is in LevelDB's log format, after a header of 7 bytes."""
    (path,) = folder.glob("*.wandb")
    content, position, pending = path.read_bytes(), 7, b""
    while position + 7 <= len(content):
        if (room := -position % 32768) and room < 7:
            position += room
            continue
        _, size, kind = struct.unpack_from("<IHB", content, position)
        pending += content[position + 7 : position + 7 + size]
        position += 7 + size
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def exit_codes(run):
    folders = sorted(run.glob("wandb/offline-run-*"))
    return [entry.exit.exit_code for folder in folders for entry in records(folder) if entry.HasField("exit")]


def test_wandbs_own_callback_and_videos(zoo):
    callbacks = [{"wandb.integration.sb3.WandbCallback": {"model_save_path": "saved"}}, f"{__file__}:Holder"]
    Path("conf.json").write_text(json.dumps({"default": {"callback": callbacks}}))
    flags = f"--env {TOYS}:Walk {QUICK} -conf conf.json --track --video-every 10"
    zoo.refuses(f"train {flags.replace('--track', '')}", "Add --track")
    zoo(f"train {flags} --dry-run")
    assert not list(Path().rglob("*.wandb"))
    run = zoo.train(f"{flags} --wandb-project-name trial --wandb-entity team --wandb-group some -tags a b")
    wandb.teardown()
    (folder,) = Path().rglob("offline-run-*")
    started = next(entry.run for entry in records(folder) if entry.HasField("run"))
    assert (started.project, started.entity, started.run_group, started.tags) == ("trial", "team", "some", ["a", "b"])
    logged = {item.key or item.nested_key[0] for entry in records(folder) for item in entry.history.item}
    assert {"held", "videos", "eval/mean_reward"} <= logged
    uploads = [file.path for entry in records(folder) for file in entry.files.files]
    (video,) = (name for name in uploads if name.endswith(".mp4"))
    assert (folder / "files" / video).read_bytes() == (run / "videos" / "episode-10.mp4").read_bytes()
    assert "model.zip" in uploads
    assert weights("saved/model.zip").equal(weights(run / "Walk.zip"))
    assert exit_codes(run) == [0]


def test_a_failed_run_is_shown_as_failed(zoo):
    Path("fault").touch()
    zoo.refuses(f"train --env {TOYS}:Faulty {QUICK} --env-kwargs kind:reward at:20 --track", "NaN")
    wandb.teardown()
    assert exit_codes(Path("logs/ppo/Faulty_1")) == [1]
