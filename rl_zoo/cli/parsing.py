"""Flags as people type them."""

import argparse
import re
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from rl_zoo.config.expressions import parse_assignments
from rl_zoo.config.run_config import OPTIONS, RunConfig, read_option
from rl_zoo.config.scoring import baselines
from rl_zoo.config.values import Reader, boolean, integer, words
from rl_zoo.core.errors import BadValue, ConfigError, did_you_mean, errors_at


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
        with errors_at(option_string):
            setattr(namespace, self.dest, {**(getattr(namespace, self.dest, None) or {}), **parse_assignments(values)})


# Each of these adds one flag to a parser or a group. `names` holds its spellings, as in "-o --output".


def add_value(group: Any, names: str, metavar: Any, help: str, read: Reader = str, **more: Any) -> None:
    """A flag that takes a value. Its help ends with its default."""
    help += f" (default: {more['default']})" if more.get("default") else ""
    group.add_argument(*names.split(), type=checked(read), metavar=metavar, help=help, **more)


def add_count(group: Any, names: str, help: str, low: int = 1, **more: Any) -> None:
    add_value(group, names, "N", help, integer(low), **more)


def add_list(group: Any, names: str, metavar: str | None, help: str, read: Reader = str, **more: Any) -> None:
    add_value(group, names, metavar, help, read, nargs="+", action="extend", **more)


def add_switch(group: Any, names: str, help: str, default: bool | None = False) -> None:
    group.add_argument(*names.split(), action="store_true", default=default, help=help)


def add_constant(group: Any, names: str, dest: str, value: Any, help: str) -> None:
    group.add_argument(*names.split(), dest=dest, action="store_const", const=value, help=help)


def add_assignments(group: Any, names: str, help: str) -> None:
    group.add_argument(*names.split(), action=Assignments, help=help)


def add_options(group: Any, names: Iterable[str]) -> None:
    """Flags for fields of RunConfig. One that is not given stays None, so that a YAML key can set it."""
    for name in names:
        metadata, default = OPTIONS[name].metadata, getattr(RunConfig(), name)
        flags = " ".join([*metadata["flags"], _flag(name)])
        text = metadata["help"] + (f" (default: {default})" if default and default != -1 else "")
        if metadata["read"] is boolean and not default:
            add_switch(group, flags, text, default=None)
        elif metadata["read"] in (words, baselines):
            add_list(group, flags, "NAME", text)
        elif isinstance(default, dict):
            add_assignments(group, flags, text)
        else:
            add_value(group, flags, name.rpartition("_")[2].upper(), text, metadata["read"])


def given_options(args: argparse.Namespace, leave_out: Iterable[str] = ()) -> dict[str, Any]:
    given = {name: getattr(args, name, None) for name in OPTIONS if name not in leave_out}
    return {name: read_option(name, value, _flag(name)) for name, value in given.items() if value is not None}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def algorithm(typed: str) -> str:
    """The name that an algorithm's runs go by. The table is imported late, so that `--help` is quick."""
    from rl_zoo.algos.table import algorithm_name

    return algorithm_name(typed)
