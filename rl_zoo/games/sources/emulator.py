"""A game in an emulator, over the socket protocol of docs/reference/game-files.md."""

import json
import socket
import sys
import time
from typing import Any

import numpy as np

from rl_zoo.core.errors import brief, did_you_mean
from rl_zoo.games.game_file import ENDINGS, GameFile, Socket
from rl_zoo.games.keyboard import Keys
from rl_zoo.games.sources.base import NO_KEYS, Frame, GameError, Metronome, Source, Unavailable

PROTOCOL = 1
MAX_LINE_BYTES = 65_536


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


class SocketSource(Source):
    def __init__(self, file: GameFile, settings: Socket) -> None:
        self.file, self.settings = file, settings
        self.address = f"the emulator at {settings.host}:{settings.port}"
        self._metronome = Metronome(file.frame_rate) if file.step_rate else None
        self._socket: socket.socket | None = None
        self._received = bytearray()
        self._deadline = 0.0
        self._buttons: dict[str, str] = {}
        self._held = NO_KEYS
        self._frame: Frame | None = None

    def _fault(self, problem: str) -> GameError:
        """A fault that trying again would not mend."""
        self.close()
        return GameError(f"{self.file.path}: {self.address} {problem}")

    def _receive_more(self) -> None:
        assert self._socket is not None
        # The limit is on the whole answer, so that a trickle of bytes can't hold the run.
        self._socket.settimeout(max(self._deadline - time.monotonic(), 1e-3))
        more = self._socket.recv(2**20)
        if not more:
            raise ConnectionError("it closed the connection")
        self._received += more

    def _take(self, count: int) -> bytearray:
        while len(self._received) < count:
            self._receive_more()
        taken, self._received = self._received[:count], self._received[count:]
        return taken

    def _message(self, expected: str) -> dict[str, Any]:
        while (end := self._received.find(b"\n", 0, MAX_LINE_BYTES)) < 0:
            if len(self._received) >= MAX_LINE_BYTES:
                raise self._fault(f"sent a line of over {MAX_LINE_BYTES:,} bytes. End each message with a newline.")
            self._receive_more()
        line = bytes(self._take(end + 1))
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        kind = message.get("type") if isinstance(message, dict) else None
        if kind == "error":
            raise self._fault(f"reports an error: {brief(message.get('message'), 200)}")
        if kind != expected:
            raise self._fault(f"sent {brief(line)} in place of a '{expected}' message. Is this the right port?")
        return dict(message)

    def _read_frame(self) -> None:
        message = self._message("frame")
        width, height, ends = message.get("width"), message.get("height"), message.get("ends")
        # Lua has one kind of empty table, which its JSON libraries write as [].
        numbers = message.get("numbers") or {}
        if not all(type(side) is int and side > 0 for side in (width, height)):
            raise self._fault(f"sent a frame of {brief(width)} by {brief(height)}. Both must be whole and above 0.")
        assert width and height
        if (size := width * height * 3) > self.settings.max_frame_bytes:
            raise self._fault(
                f"sent a frame of {brief(width)} by {brief(height)}, over the limit of "
                f"{self.settings.max_frame_bytes:,} bytes. Send smaller frames, or raise max_frame_bytes."
            )
        if not isinstance(numbers, dict) or not all(map(_is_number, numbers.values())):
            raise self._fault(f"sent the numbers {brief(numbers)}. They must be an object of finite numbers.")
        if ends and ends not in ENDINGS:
            raise self._fault(f"sent 'ends': {brief(ends)}. It must be null or one of: {', '.join(ENDINGS)}.")
        self._frame = Frame(np.frombuffer(self._take(size), np.uint8).reshape(height, width, 3), numbers, ends or None)

    def _read_hello(self) -> None:
        message = self._message("hello")
        if message.get("protocol") != PROTOCOL:
            raise self._fault(f"speaks protocol {brief(message.get('protocol'))}, and this rl_zoo speaks {PROTOCOL}.")
        names = message.get("buttons")
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise self._fault("must list the names of its buttons in its 'hello' message.")
        self._buttons = {name.lower(): name for name in names}
        for name in sorted(self.file.all_keys() - self._buttons.keys()):
            raise self._fault(f"has no button '{name}'.{did_you_mean(name, names)} It has: {brief(names, 200)}")

    def _exchange(self, request: dict[str, Any]) -> None:
        self._deadline = time.monotonic() + self.file.timeout
        try:
            if self._socket is None:
                self._socket = socket.create_connection((self.settings.host, self.settings.port), self.file.timeout)
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket.settimeout(self.file.timeout)
            self._socket.sendall(json.dumps(request).encode() + b"\n")
            (self._read_hello if request["type"] == "hello" else self._read_frame)()
        except OSError as error:
            self.close()
            cause = f"no answer in {self.file.timeout:g} s" if isinstance(error, TimeoutError) else error.strerror
            raise Unavailable(f"{self.address} can't be reached ({cause or error})") from None

    def open(self) -> None:
        self._exchange({"type": "hello", "protocol": PROTOCOL})

    def restart(self, seed: int | None) -> None:
        self._exchange({"type": "reset", "seed": seed})

    def press(self, keys: Keys) -> None:
        self._held = keys

    def tick(self) -> None:
        if self._metronome is not None:
            self._metronome.wait()
        self._exchange({"type": "step", "buttons": sorted(self._buttons[name] for name in self._held)})

    def wait(self, seconds: float) -> None:
        for _ in range(max(round(seconds * self.file.frame_rate), 1)):
            self.tick()

    def look(self) -> Frame:
        if self._frame is None:
            self.tick()
        assert self._frame is not None
        return self._frame

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket, self._frame, self._held, self._received = None, None, NO_KEYS, bytearray()
