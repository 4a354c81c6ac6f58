"""An Atari emulator behind rl_zoo's game protocol (docs/reference/game-files.md). It imports nothing from rl_zoo."""

import argparse
import contextlib
import json
import socket
from typing import Any

from ale_py import Action, ALEInterface, LoggerMode, roms

PROTOCOL = 1
# In the order in which ALE joins them into the name of an action, such as UPLEFTFIRE.
BUTTONS = ["up", "down", "left", "right", "fire"]
MAX_LINE_BYTES = 65_536


class Atari:
    def __init__(self, rom: str) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.ale = ALEInterface()
        self.ale.setFloat("repeat_action_probability", 0)
        self.ale.loadROM(roms.get_rom_path(rom))
        self.score = 0

    def answer(self, request: dict[str, Any]) -> bytes:
        if request["type"] == "hello":
            return line(type="hello", protocol=PROTOCOL, buttons=BUTTONS)
        if request["type"] == "reset":
            self.ale.reset_game()
            self.score = 0
            # The console has no chance in it, so a seed picks how long to wait at the start.
            for _ in range(1 + (request["seed"] or 0) % 30):
                self.score += self.ale.act(Action.NOOP)
        elif request["type"] == "step":
            name = "".join(sorted(request["buttons"], key=BUTTONS.index)).upper()
            self.score += self.ale.act(Action.__members__[name or "NOOP"])
        else:
            raise ValueError("unknown type")
        pixels = self.ale.getScreenRGB()
        header = line(
            type="frame",
            width=pixels.shape[1],
            height=pixels.shape[0],
            numbers={"score": self.score, "lives": self.ale.lives()},
            ends="death" if self.ale.game_over() else None,
        )
        return header + pixels.tobytes()


def line(**message: Any) -> bytes:
    return json.dumps(message).encode() + b"\n"


def serve(atari: Atari, connection: socket.socket) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with connection, connection.makefile("rb") as requests, contextlib.suppress(OSError):
        while request := requests.readline(MAX_LINE_BYTES):
            try:
                connection.sendall(atari.answer(json.loads(request)))
            except (ValueError, LookupError, TypeError) as error:
                connection.sendall(line(type="error", message=f"can't do {request[:80]!r}: {error}"))
                return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rom", default="ms_pacman", choices=roms.get_all_rom_ids(), metavar="NAME")
    parser.add_argument("--port", type=int, default=7600)
    args = parser.parse_args()
    atari = Atari(args.rom)
    try:
        listener = socket.create_server(("127.0.0.1", args.port))
    except (OSError, OverflowError) as error:
        parser.error(f"can't listen on port {args.port}: {error}")
    print(f"Serving {args.rom} on 127.0.0.1:{args.port}", flush=True)
    with listener, contextlib.suppress(KeyboardInterrupt):
        while True:
            serve(atari, listener.accept()[0])


if __name__ == "__main__":
    main()
