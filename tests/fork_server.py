"""Runs `python -m rl_zoo` in forks of one process, which has spent the seconds that importing torch takes.

The server imports only libraries, so each command imports and sets up all of rl_zoo itself.
"""

import contextlib
import functools
import gc
import json
import os
import random
import runpy
import secrets
import signal
import socket
import subprocess
import sys


@functools.cache
def _server():
    """The socket for requests. The server ends when this process closes it."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, cwd="/")
    return ours, process


class ForkedCommand:
    """As much of `subprocess.Popen` as the tests use. The command leads a session of its own."""

    def __init__(self, arguments, log):
        self.args, self.returncode = arguments, None
        self._replies, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        request = {"arguments": arguments, "log": str(log), "folder": os.getcwd(), "environment": dict(os.environ)}
        request["seed"] = secrets.randbelow(2**31)
        with theirs:
            socket.send_fds(_server()[0], [json.dumps(request).encode()], [theirs.fileno()])
        self.pid = int(self._replies.recv(16))

    def wait(self, timeout=None):
        if self.returncode is None:
            self._replies.settimeout(timeout)
            try:
                self.returncode = int(self._replies.recv(16))
            except (TimeoutError, BlockingIOError):
                raise subprocess.TimeoutExpired(self.args, timeout) from None
            self._replies.close()
        return self.returncode

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve(requests):
    """Returns only in a command's own process, with its request. That process's parent reports its exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, 2**18, 1)
        if not request:
            os._exit(0)
        with socket.socket(fileno=descriptors[0]) as replies:
            if os.fork():
                continue
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if pid := os.fork():
                with contextlib.suppress(OSError):
                    replies.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                os._exit(0)
            os.setsid()
            replies.send(b"%d" % os.getpid())
            return json.loads(request)


def _run(arguments, log, folder, environment, seed):
    secrets.randbelow = random.Random(seed).randrange
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, folder)
    sys.argv[1:] = arguments
    runpy.run_module("rl_zoo", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    gc.disable()
    import numba  # noqa: F401
    import numpy as np
    import sb3_contrib  # noqa: F401
    import torch

    gc.freeze()
    gc.enable()
    request = _serve(socket.socket(fileno=int(sys.argv[1])))
    # A new process has seeds of its own.
    np.random.seed()
    torch.seed()
    _run(**request)
