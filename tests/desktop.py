"""A desktop of a test's own, on Xvfb, with real key events."""

import contextlib
import os
import subprocess
import sys

import pytest


class Desktop:
    def xdotool(self, *words):
        """`key f8`, `keydown left` or `keyup left`, as a person's keyboard sends them."""
        subprocess.run(["xdotool", *words], check=True)

    def keys_down(self):
        """The X names of the keys that the server holds to be down, such as `Left` and `a`."""
        from Xlib import XK, display

        names = {code: name[3:] for name, code in vars(XK).items() if name.startswith("XK_")}
        with contextlib.closing(display.Display()) as server:
            bits = server.query_keymap()
            down = [code for code in range(256) if bits[code // 8] >> code % 8 & 1]
            return {names[server.keycode_to_keysym(code, 0)] for code in down}


@pytest.fixture
def desktop(monkeypatch):
    """Starts Xvfb on a free display, and points DISPLAY at it."""
    if "pygame" in sys.modules:
        # An env that an earlier test rendered may have left it on the driver for no display.
        sys.modules["pygame"].display.quit()
    reader, writer = os.pipe()
    command = ["Xvfb", "-displayfd", str(writer), "-screen", "0", "640x480x24", "-nolisten", "tcp", "-noreset"]
    server = subprocess.Popen(command, pass_fds=[writer], stderr=subprocess.DEVNULL)
    os.close(writer)
    with open(reader) as pipe:
        monkeypatch.setenv("DISPLAY", f":{int(pipe.readline())}")
    yield Desktop()
    server.terminate()
    server.wait()
