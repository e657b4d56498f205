"""The ``rlcourse train`` command: one long run on a game, which can be stopped and resumed."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from rlcourse import envs
from rlcourse._files import write_atomically
from rlcourse.experiments.records import as_record, measures

GAMES = {"pong": envs.atari, "breakout": envs.minatar}


def add_train_options(add: Callable[..., object]) -> None:
    """The command's arguments."""
    add("game", choices=GAMES, help="Atari's Pong, which needs a GPU, or MinAtar's Breakout")
    add("--out", type=Path, required=True, help="the folder for the checkpoint and the results")
    add("--seeds", type=int, nargs="+", default=[0], help="trained together (default: 0)")
    add("--device", default="auto", help="auto, cpu or cuda")
    add("--steps", type=int, help="environment steps for each seed")
    add("--smoke", action="store_true", help="run for a few seconds, to check the installation")


def train(arguments: Namespace) -> None:
    """Write ``checkpoint.pt`` as the run goes, and ``results.json`` at its end."""
    from rlcourse import deep  # imports torch, which --help does without

    game, out = arguments.game, arguments.out
    settings = {"pong": deep.PONG, "breakout": deep.BREAKOUT}[game]
    command = f"rlcourse train {game} --seeds {' '.join(map(str, arguments.seeds))}"
    if arguments.smoke:
        command += " --smoke"
        settings = replace(settings, steps=96, warm_up=48, checkpoints=2)
        settings = replace(settings, validation_episodes=1, test_episodes=1, max_episode_steps=20)
    if arguments.steps is not None:
        command += f" --steps {arguments.steps}"
        settings = replace(settings, steps=arguments.steps)
    if (out / "results.json").exists():
        raise ValueError(f"{out} holds a finished run. Choose another --out.")
    try:
        result = deep.train_dqn(
            GAMES[game],
            seeds=arguments.seeds,
            device=arguments.device,
            settings=settings,
            progress=True,
            checkpoint=out / "checkpoint.pt",
        )
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to go on from the last save.", file=sys.stderr)
        sys.exit(130)
    found, file = measures(result), out / "results.json"
    record = as_record(game, command, result.seeds, {game: asdict(settings)}, {game: found})
    write_atomically(file, json.dumps(record | {"device": result.device}) + "\n")
    print(f"Returns on {result.device}: {found['final_returns']}. Wrote {file}")
