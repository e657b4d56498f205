"""A whole DQN experiment: set up, train, validate, save, and test."""

import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from rlcourse import _checks
from rlcourse._types import Task
from rlcourse.deep import checkpoints
from rlcourse.deep.actors import greedy_returns
from rlcourse.deep.device import choose_device
from rlcourse.deep.pauses import check_divergence, evenly_spaced
from rlcourse.deep.result import DQNResult
from rlcourse.deep.run import Run, streams
from rlcourse.deep.settings import DQNSettings

LONG_RUN_STEPS = 100_000
SAVE_SECONDS = 300


def train_dqn(
    task: Task,
    *,
    seeds: Iterable[int] = range(8),
    device: str | torch.device = "auto",
    settings: DQNSettings | None = None,
    progress: bool | None = None,
    allow_divergence: bool = False,
    checkpoint: str | Path | None = None,
    cuda_graphs: bool = True,
) -> DQNResult:
    """Train one DQN per seed, all together, on a Gymnasium task with discrete actions.

    ``"CartPole-v1"`` and ``"MountainCar-v0"`` are simulated on the device. Any other task steps
    through Gymnasium's vector API, and so does every task's final test.

    Args:
        task: A Gymnasium id, or a function that builds a new environment.
        seeds: Each fixes one run's weights, exploration, environments and minibatches.
        device: ``"cpu"``, ``"cuda"``, or ``"auto"`` for CUDA when there is a GPU.
        settings: See :class:`DQNSettings`.
        progress: Show a progress bar. By default, for runs of 100,000 steps or more.
        allow_divergence: To study a failure, carry on and mark the seeds in ``diverged``.
        checkpoint: A file in which the run is saved, at each validation and every five minutes.
            If it exists, the run goes on from there, on any device. On a CPU the result is that
            of a run that was never stopped. A finished run is only tested again.
        cuda_graphs: On a GPU, replay each step and each update as a graph.

    Raises:
        DivergenceError: If a seed's Q-values pass 100 times any possible return.
        MemoryError: At once, if the run cannot fit on the device.

    Example:
        >>> brief = DQNSettings(steps=320, checkpoints=2, test_episodes=2, max_episode_steps=30)
        >>> result = train_dqn("CartPole-v1", seeds=[0, 1, 2], settings=brief)
        >>> result.final_returns.shape, result.steps.tolist()
        ((3,), [160, 320])
    """
    settings, chosen = settings or DQNSettings(), choose_device(device)
    if not isinstance(settings, DQNSettings):
        raise TypeError("settings must be a DQNSettings, such as DQNSettings(steps=64_000).")
    listed, path = _checks.seed_list(seeds), None if checkpoint is None else Path(checkpoint)
    description = checkpoints.describe(task, listed, settings)
    pauses = evenly_spaced(settings.rounds, settings.checkpoints)

    with closing(Run(task, listed, settings, chosen, cuda_graphs)) as run:
        if path:  # saving at once finds a bad path now, and not after an hour
            (checkpoints.load if path.exists() else checkpoints.save)(path, run, description)
        saved_at = time.monotonic()
        for done in _rounds(run.done, settings, progress):
            run.learner.round(done)
            run.done = done + 1
            if is_pause := run.done in pauses:
                _validate(run, task, listed, pauses.index(run.done), allow_divergence)
            if path and (is_pause or time.monotonic() > saved_at + SAVE_SECONDS):
                checkpoints.save(path, run, description)
                saved_at = time.monotonic()

    networks, episodes = run.best if settings.keep_best else run.online, settings.test_episodes
    return DQNResult(
        seeds=tuple(listed),
        final_returns=greedy_returns(
            networks, task, episodes, streams(listed, 2), settings, hosted=True
        ),
        steps=np.array(pauses) * settings.round_size,
        validation_returns=run.scores.numpy(),
        largest_q=run.sizes.numpy(),
        diverged=run.diverged.numpy(),
        settings=settings,
        device=str(chosen),
        _networks=networks,
    )


def _rounds(first: int, settings: DQNSettings, progress: bool | None) -> Iterable[int]:
    rounds = range(first, settings.rounds)
    if not (settings.steps >= LONG_RUN_STEPS if progress is None else progress):
        return rounds
    from tqdm import tqdm  # not needed on a bare GPU machine

    scale = settings.round_size
    return tqdm(rounds, "DQN", settings.rounds, False, initial=first, unit="step", unit_scale=scale)


def _validate(run: Run, task: Task, seeds: list[int], k: int, allow_divergence: bool) -> None:
    """Fill in checkpoint ``k`` of the records, and keep each seed's best network."""
    settings, run.sizes[:, k] = run.settings, run.largest_q().cpu()
    starts = zip(
        run.replay.largest_reward.amax(dim=1).tolist(), run.first_size.tolist(), strict=True
    )
    steps = settings.max_episode_steps
    limits = [_checks.value_limit(reward, settings.gamma, steps, size) for reward, size in starts]
    advice = "Lower learning_rate, raise target_period, or turn layer_norm on."
    sizes = run.sizes[:, : k + 1].T.numpy()
    diverged = check_divergence("DQN", seeds, sizes, limits, advice, allowed=allow_divergence)
    run.diverged |= torch.from_numpy(diverged)  # the limits grow as larger rewards are seen
    episodes, scores = settings.validation_episodes, run.scores.numpy()
    scores[:, k] = greedy_returns(run.online, task, episodes, streams(seeds, 1, k), settings)
    run.best.copy_members(run.online, scores[:, k] >= scores[:, : k + 1].max(axis=1))
