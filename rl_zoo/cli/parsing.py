"""Flags as people type them."""

import argparse
import re
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from rl_zoo.config.expressions import parse_assignments
from rl_zoo.config.run_config import OPTIONS, RunConfig
from rl_zoo.config.values import Reader, boolean, words
from rl_zoo.core.errors import BadValue, ConfigError, did_you_mean


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, and takes `--eval_freq` for `--eval-freq`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # argparse would take -1e3 for a flag.
        self._negative_number_matcher = re.compile(r"^-\.?\d[\w.+-]*$")

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message.removeprefix('argument ')}".rstrip(".") + ".")

    def read(self, arguments: list[str]) -> argparse.Namespace:
        def respell(word: str) -> str:
            # A word processor turns "--" into a dash.
            flag, equals, value = re.sub("^[\u2013\u2014](?=[a-z])", "--", word).partition("=")
            spellings = (flag, flag.replace("_", "-"), flag[1:] if flag.startswith("--") else "-" + flag)
            known = [name for name in spellings if flag.startswith("-") and name in self._option_string_actions]
            return known[0] + equals + value if known else word

        namespace, unknown = self.parse_known_args([respell(word) for word in arguments])
        if unknown:
            word = unknown[0].partition("=")[0]
            advice = did_you_mean(word, self._option_string_actions) or f" See `{self.prog} --help`."
            raise ConfigError(f"{self.prog} has no {'flag' if word.startswith('-') else 'place for'} '{word}'.{advice}")
        return namespace


def checked(reader: Reader) -> Callable[[str], Any]:
    """A reader as an argparse type."""

    def read(text: str) -> Any:
        try:
            return reader(text)
        except BadValue as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return read


class Assignments(argparse.Action):
    """`key:value` words, gathered over all uses of the flag."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "nargs": "+", "metavar": "KEY:VALUE"})

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        try:
            setattr(namespace, self.dest, {**(getattr(namespace, self.dest, None) or {}), **parse_assignments(values)})
        except BadValue as error:
            raise ConfigError(f"{option_string}: {error}") from None


def add_options(group: Any, names: Iterable[str]) -> None:
    """Flags for fields of RunConfig. One that is not given stays None, so that a YAML key can set it."""
    for name in names:
        metadata, default = OPTIONS[name].metadata, getattr(RunConfig(), name)
        flags = (*metadata["flags"], "--" + name.replace("_", "-"))
        text = metadata["help"] + (f" (default: {default})" if default and default != -1 else "")
        if metadata["read"] is boolean and not default:
            group.add_argument(*flags, action="store_const", const=True, help=text)
        elif metadata["read"] is words:
            group.add_argument(*flags, nargs="+", action="extend", metavar="NAME", help=text)
        elif isinstance(default, dict):
            group.add_argument(*flags, action=Assignments, help=text)
        else:
            group.add_argument(
                *flags, type=checked(metadata["read"]), metavar=name.rpartition("_")[2].upper(), help=text
            )


def given_options(args: argparse.Namespace, leave_out: Iterable[str] = ()) -> dict[str, Any]:
    given = {name: getattr(args, name, None) for name in OPTIONS if name not in leave_out}
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in given.items() if value is not None
    }
