"""Deep Q-networks (chapters 9 and 10). Importing this imports torch.

``BREAKOUT`` and ``PONG`` are settings for ``envs.minatar`` and ``envs.atari``.

Example:
    >>> from dataclasses import replace
    >>> PONG.history, BREAKOUT.history  # the frames that the network sees at once
    (4, 1)
    >>> replace(BREAKOUT, double=True).convolutions
    ((16, 3, 1),)
"""

from rlcourse.deep.dqn import train_dqn
from rlcourse.deep.presets import BREAKOUT, PONG
from rlcourse.deep.result import DQNResult
from rlcourse.deep.settings import DQNSettings

__all__ = ["BREAKOUT", "PONG", "DQNResult", "DQNSettings", "train_dqn"]
