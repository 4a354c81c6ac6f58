"""The calls to the Hub, with its errors as short messages."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from rl_zoo.core.errors import ConfigError, ZooError, describe, require

_LOG_IN = "run `hf auth login`, or set HF_TOKEN"


class Repo:
    """One model repo. Making this object uses no network."""

    def __init__(self, organization: str, name: str, *, quiet: bool = False) -> None:
        self._hub = require("huggingface_hub", "hub", "The Hugging Face Hub")
        self._api = self._hub.HfApi()
        self.organization, self.name, self.id = organization, name, f"{organization}/{name}"
        try:
            self._hub.utils.validate_repo_id(self.id)
        except ValueError:
            raise ConfigError(
                f"'{self.id}' can't name a repo. In -orga and -name, use letters, digits, '-', '_' and '.'."
            ) from None
        if quiet:
            self._hub.utils.disable_progress_bars()

    @property
    def url(self) -> str:
        return f"{self._api.endpoint}/{self.id}"

    @contextlib.contextmanager
    def _errors_explained(self, if_refused: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The client, its HTTP library and its transfer library each have their own.
            if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
                raise ZooError(if_refused) from None
            raise ZooError(
                f"The call to {self.url} failed ({describe(error)[:200]}). "
                "Check the connection, HF_ENDPOINT and HF_HUB_OFFLINE, and try again."
            ) from None

    def _contents(self) -> tuple[str, list[str]]:
        """The latest commit, and the names of its files."""
        info = self._api.model_info(self.id)
        return info.sha, [file.rfilename for file in info.siblings or ()]

    def download(self, names: Collection[str], folder: Path) -> list[str]:
        """Fetch those of `names` that the repo has, all from one commit. Returns the names of all its files."""
        with self._errors_explained(
            f"There is no repo {self.id}, or it is not open to you. Check --algo, --env, -orga and -name. "
            f"For a private one, {_LOG_IN}."
        ):
            commit, present = self._contents()
            for name in filter(present.__contains__, names):
                self._api.hf_hub_download(self.id, name, revision=commit, local_dir=folder)
        return present

    def check_token(self) -> None:
        if self._hub.get_token() is None:
            raise ZooError(f"Pushing needs a Hugging Face token that may write: {_LOG_IN}.")

    def upload(self, folder: Path, message: str, outdated: Collection[str], *, public: bool) -> bool:
        """Commit a folder's files, to a new repo if need be. Returns whether the repo is private.

        :param outdated: the files to remove from the repo, unless the folder has them anew
        :param public: whether a new repo is public. One that exists stays as it is.
        """
        with self._errors_explained(
            f"The Hub refuses to write to {self.id}. Check -orga, and give a token that may write there: {_LOG_IN}."
        ):
            self._api.create_repo(self.id, private=not public, exist_ok=True)
            paths = {path.name: path for path in sorted(folder.iterdir())}
            stale = [name for name in self._contents()[1] if name in outdated and name not in paths]
            changes: list[Any] = [self._hub.CommitOperationAdd(name, path) for name, path in paths.items()]
            changes += map(self._hub.CommitOperationDelete, stale)
            self._api.create_commit(self.id, changes, commit_message=message)
            return bool(self._api.model_info(self.id).private)
