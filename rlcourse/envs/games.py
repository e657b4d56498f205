"""Video games. MinAtar and ALE are under the GPL, so they are optional extras."""

import importlib
from types import ModuleType
from typing import Any

import gymnasium as gym


def minatar(game: str = "breakout") -> gym.Env[Any, Any]:
    """A game of Young and Tian (2019): 10 by 10 Boolean pictures, with a channel for each object.

    It has only the actions that matter in that game, and is cut off after 2,500 steps.

    Example:
        >>> env = minatar("breakout")
        >>> env.observation_space.shape, int(env.action_space.n)
        ((10, 10, 4), 3)
    """
    games = "asterix", "breakout", "freeway", "seaquest", "space_invaders"
    if game not in games:
        raise ValueError(f"game must be one of {', '.join(games)}, but got {game!r}.")
    env = _optional("minatar.gym", "minatar").BaseEnv(game, use_minimal_action_set=True)
    return gym.wrappers.TimeLimit(env, 2500)


def atari(game: str = "Pong", *, raw: bool = False) -> gym.Env[Any, Any]:
    """An Atari game, prepared as in chapter 10: an 84 by 84 grey picture for every fourth frame.

    The emulator repeats the last action one time in four. With ``raw``, it shows every frame as
    it is, 210 by 160 in colour.

    Example:
        >>> with atari("Pong") as env:
        ...     env.observation_space.shape, int(env.action_space.n)
        ((84, 84), 6)
    """
    ale = _optional("ale_py", "atari")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    env = gym.make(f"ALE/{game}-v5", frameskip=1)  # v5 would skip frames before we could pool them
    if raw:
        return env
    _optional("cv2", "atari")
    return gym.wrappers.AtariPreprocessing(env, noop_max=30, frame_skip=4, screen_size=84)


def _optional(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs the extra "{extra}". In a clone, run: pip install ".[{extra}]"'
        ) from error
