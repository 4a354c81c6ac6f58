"""The `rl-zoo` command."""

import importlib
import os
import re
import sys
from types import ModuleType
from typing import NoReturn

import rl_zoo
from rl_zoo.cli.parsing import Parser
from rl_zoo.core.console import note, use_utf8
from rl_zoo.core.errors import ConfigError, Interrupted, ZooError, did_you_mean
from rl_zoo.core.files import PARTIAL_PREFIX, raised_by_our_writer
from rl_zoo.core.libraries import format_traceback, raised_in_user_code
from rl_zoo.core.machine import out_of_memory
from rl_zoo.core.process.startup import exit_quickly, lighten_imports

COMMANDS = {
    "check": "Look for mistakes in an env, and say which algorithms fit it.",
    "train": "Train an agent, or resume a run.",
    "enjoy": "Watch a trained agent.",
    "record-video": "Record a trained agent as MP4 or GIF.",
    "evaluate": "Score an agent, or a folder of runs, beside baselines on the same episodes.",
    "export": "Export a trained agent as one ONNX file, C header or numpy module.",
    "explain": "Write a page that shows what a trained agent does, and why.",
    "pull": "Download an agent from the Hugging Face Hub.",
    "push": "Upload an agent to the Hugging Face Hub, with a score, a video and a model card.",
    "game": "Check how a game file reads the screen, and cut its templates: game check GAME.yml",
    "collect": "Record a dataset from a trained agent, a rule, or you at the keyboard.",
    "clone": "Train an agent from a dataset or a teacher, by cloning or offline Q-learning.",
    "tune": "Search for good settings.",
    "sweep": "Train each combination of algorithms, envs, variants and seeds.",
    "evolve": "Train a population of agents, and keep the best.",
    "report": "Compare runs: an HTML page, figures and tables.",
    "plot": "Draw one metric of some runs.",
    "runs": "List runs with their status, steps and score, or watch a sweep or a search.",
    "diff": "Show the settings that differ between two runs.",
}


def _module_of(name: str) -> ModuleType:
    return importlib.import_module(f"rl_zoo.cli.{name.replace('-', '_')}")


def parser_of(name: str) -> Parser:
    parser = Parser(prog=f"rl-zoo {name}", description=COMMANDS[name])
    _module_of(name).add_arguments(parser)
    return parser


def _dispatch(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        listed = "".join(f"  {name:<14}{summary}\n" for name, summary in COMMANDS.items())
        print(f"usage: rl-zoo COMMAND [flags]\n\n{listed}\n`rl-zoo COMMAND --help` lists a command's flags.")
        return 0
    if arguments[0] == "--version":
        print(f"rl_zoo {rl_zoo.__version__}")
        return 0
    name = arguments[0].lower().replace("_", "-")
    if name not in COMMANDS:
        raise ConfigError(
            f"There is no command '{arguments[0]}'.{did_you_mean(name, COMMANDS)} `rl-zoo --help` lists them."
        )
    return _module_of(name).run(parser_of(name).read(arguments[1:])) or 0


def _print_error(message: str, error: BaseException) -> None:
    note("\n".join([message, *getattr(error, "__notes__", ())]))


def execute(arguments: list[str]) -> int:
    """Run one command and return its exit code. Errors that are not a ZooError keep their traceback."""
    try:
        return _dispatch(arguments)
    except Interrupted as error:
        _print_error(str(error), error)
        return 128 + error.signal_number
    except ZooError as error:
        _print_error(f"error: {error}", error)
        return 2 if isinstance(error, ConfigError) else 1
    except OSError as error:
        if not raised_by_our_writer(error):
            raise
        target = re.sub(rf"{PARTIAL_PREFIX}\d+-", "", str(error.filename or "the disk"))
        note(f"error: Can't write to {target}: {error.strerror}. Choose another place.")
        return 1
    except (MemoryError, RuntimeError) as error:
        if not (message := out_of_memory(error)):
            raise
        _print_error(f"error: {message}", error)
        return 1
    except UnicodeEncodeError as error:
        if raised_in_user_code(error):
            raise
        note(f"error: This locale can't spell the file name {error.object!a}. Set PYTHONUTF8=1, or a UTF-8 locale.")
        return 2
    except KeyboardInterrupt:
        return 130


def main(command: str | None = None) -> NoReturn:
    use_utf8()
    lighten_imports()
    try:
        code = execute([*([command] if command else []), *sys.argv[1:]])
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader of a pipe, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        code = 141
    except Exception as error:
        note(format_traceback(error).rstrip())
        code = 1
    exit_quickly(code)
