"""A tiny game behind the socket protocol, in a thread, with faults on request."""

import contextlib
import json
import socket
import threading
from pathlib import Path

import numpy as np
from PIL import Image

from rl_zoo.config.yaml_io import dump_yaml

SCENES = ("play", "title", "paused", "over", "bonus")
LENGTH = 10
BANNER = [0, 0, 8, 8]


def banner(scene):
    return np.random.default_rng(SCENES.index(scene)).integers(0, 256, (8, 8, 3), np.uint8)


def line(**message):
    return json.dumps(message).encode() + b"\n"


class ToyEmulator:
    """Button A scores, and a game is over after LENGTH frames. Start leaves a menu, and Select pauses.

    The right half of a frame is one color: the game's number, its clock, and 255 during play.
    """

    def __init__(self, folder):
        self.folder = folder
        self.scene, self.games, self.clock, self.score, self.held = "title", 0, 0, 0, []
        self.requests, self.frames_played = [], 0
        # Called with each request. It may return bytes to send in place of the answer, or raise OSError to hang up.
        self.fault = lambda request: None
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def file(self, **changes):
        """Write a game file, with its pictures. A change to None removes a key."""
        for scene in SCENES:
            Image.fromarray(banner(scene)).save(self.folder / f"{scene}.png")
        menus = {scene: {"region": BANNER, "image": f"{scene}.png", "keys": "start"} for scene in SCENES[1:]}
        menus["over"]["ends"] = "death"
        settings = {
            "socket": {"port": self.port},
            "anchor": {"region": BANNER, "image": "play.png"},
            "actions": ["none", "a"],
            "observation": {"region": [8, 0, 8, 8], "size": [4, 4], "gray": False},
            "values": {"score": {"sent": "score", "reward": 1}},
            "menus": menus,
            "pause": "select",
            **changes,
        }
        path = Path(self.folder) / "toy.yml"
        path.write_text(dump_yaml({key: value for key, value in settings.items() if value is not None}))
        return path

    def _step(self, buttons):
        pressed, self.held = set(buttons) - set(self.held), buttons
        if self.scene == "play" and "Select" in pressed:
            self.scene = "paused"
        elif self.scene == "play" and "Start" not in buttons:
            self.clock, self.frames_played = self.clock + 1, self.frames_played + 1
            self.score += "A" in buttons
            self.scene = "over" if self.clock == LENGTH else "play"
        elif "Start" in pressed and self.scene in ("title", "over"):
            self.scene, self.games, self.clock, self.score = "play", self.games + 1, 0, 0
        elif "Start" in pressed and self.scene in SCENES:
            self.scene = "play"

    def _answer(self, request):
        self.requests.append(request)
        if (other := self.fault(request)) is not None:
            return other
        if request["type"] == "hello":
            return line(type="hello", protocol=1, buttons=["A", "Start", "Select"])
        if request["type"] == "reset":
            self.scene, self.held = "title", []
        else:
            self._step(request["buttons"])
        pixels = np.zeros((8, 16, 3), np.uint8)
        pixels[:, :8] = banner(self.scene) if self.scene in SCENES else 0
        pixels[:, 8:] = self.games % 256, self.clock, 255 * (self.scene == "play")
        return line(type="frame", width=16, height=8, numbers={"score": self.score}) + pixels.tobytes()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                connection = self.listener.accept()[0]
                with contextlib.suppress(OSError), connection, connection.makefile("rb") as requests:
                    for request in requests:
                        connection.sendall(self._answer(json.loads(request)))

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
