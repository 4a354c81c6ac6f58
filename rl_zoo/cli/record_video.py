"""`rl-zoo record-video`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.agent import add_agent_flags, add_length_flags, add_play_flags, open_agent
from rl_zoo.cli.parsing import Parser, add_constant, add_switch, add_value
from rl_zoo.config.values import MAX_COUNT, choice, number
from rl_zoo.core.errors import ConfigError
from rl_zoo.runs.run_dir import RunDir

FORMATS = ("mp4", "gif")


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    add_play_flags(parser)
    add_value(
        parser, "-o --output-folder --output", "PATH", "a folder, or a .mp4 or .gif file (default: the run's videos/)"
    )
    add_length_flags(parser, "record", MAX_COUNT)
    add_value(parser, "--format", "FORMAT", "mp4 (default) or gif", choice(*FORMATS))
    add_constant(parser, "-g --gif", "format", "gif", "the same as --format gif")
    add_value(parser, "--fps", "FPS", "frames per second (default: the env's)", number(0.1, 240))
    layout = parser.add_mutually_exclusive_group()
    add_switch(layout, "--per-episode", "write one file per episode")
    add_switch(layout, "--montage", "each checkpoint and then the final model, captioned, in one file")
    add_switch(parser, "--no-render", "accepted for old scripts: recording never opens a window")


def _output(args: argparse.Namespace, run: RunDir, stem: str) -> Path:
    path = Path(args.output_folder).expanduser() if args.output_folder else run.videos
    suffix = path.suffix[1:].lower()
    if suffix in ("avi", "mov", "mkv", "webm") or (suffix in FORMATS and args.format not in (None, suffix)):
        raise ConfigError(f"-o {path}: the file's name must end in .{args.format or 'mp4 or .gif'}.")
    return path.with_suffix(f".{suffix}") if suffix in FORMATS else path / f"{stem}.{args.format or 'mp4'}"


def run(args: argparse.Namespace) -> None:
    if args.montage and args.which is not None:
        raise ConfigError("--montage shows every checkpoint. Leave out the flag that picks one model.")
    if args.per_episode and args.n_envs > 1:
        raise ConfigError("--per-episode films one env. Leave out --n-envs.")
    agent = open_agent(args)
    from rl_zoo.deploy.play import Playback
    from rl_zoo.deploy.video import record, record_montage, video_stem
    from rl_zoo.experiment.agent import note_evaluation_env

    note_evaluation_env(agent, is_used=False)
    steps = None if args.episodes else args.n_timesteps
    playback = Playback(steps, args.episodes, args.n_envs, args.seed, args.deterministic, args.fps)
    if args.montage:
        if not agent.run.exists():
            raise ConfigError(f"--montage shows the checkpoints of a run, and {agent.path} is in none. Leave it out.")
        if not (checkpoints := agent.run.checkpoints()):
            raise ConfigError(f"{agent.run.path} has no checkpoints for a montage. Train with --save-freq N.")
        agents = (open_agent(args, path) for path in (*checkpoints.values(), agent.run.final_model) if path.exists())
        written = record_montage(agents, playback, _output(args, agent.run, "training"))
    else:
        output = _output(args, agent.run, video_stem(agent, playback))
        written = record(agent, playback, output, per_episode=args.per_episode)
    for file in written:
        print(f"Saved {file}")
