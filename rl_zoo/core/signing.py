"""Telling what this user made, or has trusted, from what came from someone else.

What we write carries an HMAC under the user's own key, as Jupyter's notebooks do. It lies in the file that it signs, so
it moves with that file and no kill can part the two. What the user has trusted is listed in their home by its digest,
as its folder may be read-only.
"""

import contextlib
import functools
import hashlib
import hmac
import json
import os
import secrets
from collections.abc import Sequence
from pathlib import Path

import filelock

from rl_zoo.core import files
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError

_KEY_BYTES = 32
_lent_key: bytes | None = None


class NeedsTrust(ZooError):
    """:param needs: the code that would run, each with its file where that is known"""

    def __init__(self, origin: object, needs: Sequence[str]) -> None:
        # A stranger wrote these names, and a terminal obeys control characters.
        shown = ["".join(filter(str.isprintable, need[:300])) for need in dict.fromkeys(needs)]
        listed = shown[:20] + [f"and {len(shown) - 20} more"] * (len(shown) > 20)
        super().__init__(
            f"{origin} is not signed as yours, and it names code or files outside the known libraries:\n  "
            + "\n  ".join(listed)
            + "\nIf you trust its source, add --trust, or trust=True in Python. Once is enough."
        )


def home() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return Path(os.path.expanduser(os.environ.get("RL_ZOO_HOME") or os.path.join(data, "rl_zoo"))).absolute()


def _stored_key(path: Path) -> bytes | None:
    with contextlib.suppress(FileNotFoundError):
        if len(content := path.read_bytes()) >= _KEY_BYTES:
            return content
    return None


@functools.cache
def _passing_key(folder: Path, problem: str | None) -> bytes:
    """One for this process and its jobs alone."""
    note(
        f"Can't keep a key in {folder} ({problem}), so a later command may ask for --trust. "
        "Set RL_ZOO_HOME to a folder of your own."
    )
    return secrets.token_bytes(_KEY_BYTES)


def key() -> bytes:
    """The user's secret, which is made on first use."""
    path = home() / "key"
    try:
        if found := _lent_key or _stored_key(path):
            return found
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The jobs of a user's first array all start at once, and must agree.
        with filelock.FileLock(path.with_name(".lock")):
            if not _stored_key(path):
                with files.replacing(path) as scratch:
                    scratch.touch(mode=0o600)
                    scratch.write_text(secrets.token_hex(_KEY_BYTES))
            return path.read_bytes()
    except OSError as error:
        return _passing_key(path.parent, error.strerror)


def use_key(lent: bytes) -> None:
    """Sign as the process that sent this one its job. A cluster's worker may have another home."""
    global _lent_key
    _lent_key = lent


def canonical(data: object) -> bytes:
    """Plain data as bytes, which are the same after it has been through JSON."""
    return json.dumps(json.loads(json.dumps(data, default=repr)), sort_keys=True).encode()


def split_header(content: bytes) -> tuple[dict[str, object], bytes]:
    """Our pickles follow a line of JSON, which holds their signature. It is empty if it can't be read."""
    line, _, rest = content.partition(b"\n")
    with contextlib.suppress(ValueError, TypeError):
        return dict(json.loads(line)), rest
    return {}, rest


def sign(content: bytes) -> str:
    return hmac.new(key(), content, hashlib.sha256).hexdigest()


def is_own(content: bytes, signature: object) -> bool:
    return isinstance(signature, str) and signature.isascii() and hmac.compare_digest(sign(content), signature)


def _entry(content: bytes) -> Path:
    return home() / "trusted" / sign(content)


def remember(content: bytes) -> None:
    """Note that the user trusts this."""
    try:
        files.write_bytes(_entry(content), b"")
    except OSError as error:
        note(f"Can't write to {home()} ({error.strerror}), so this --trust is not remembered.")


def is_trusted(content: bytes, signature: object = None) -> bool:
    """Whether the user made this, or has trusted it before."""
    return is_own(content, signature) or os.path.exists(_entry(content))
