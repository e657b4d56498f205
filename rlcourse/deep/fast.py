"""The loop of :mod:`rlcourse.deep.learning`, arranged for speed, and with every option.

A round is made of two pieces, ``act`` and ``update``. Each keeps its state in tensors that it
changes in place and never reads on the host, so that a GPU can replay it as a graph.
"""

import math
from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor
from torch.optim.adam import adam

from rlcourse.deep.actors import Actors
from rlcourse.deep.backprop import Backprop
from rlcourse.deep.graphs import Graphed
from rlcourse.deep.learning import td_target
from rlcourse.deep.priorities import PrioritisedReplay
from rlcourse.deep.q_networks import QNetworks
from rlcourse.deep.replay import Batch, Replay
from rlcourse.deep.settings import DQNSettings
from rlcourse.deep.simulators import Simulator


class Learner:
    """Trains ``online`` in place, a round at a time. ``graphs`` turns CUDA graphs on."""

    def __init__(
        self, online: QNetworks, actors: Actors, replay: Replay, settings: DQNSettings, graphs: bool
    ) -> None:
        self.online, self.target = online, deepcopy(online).requires_grad_(False)
        self.actors, self.replay, self.settings = actors, replay, settings
        # With all the weights in one vector, Adam and the target's refresh are one kernel each.
        self.weights, self.frozen = _flatten(online), _flatten(self.target)
        self.mean, self.square, self._gradient = (torch.zeros_like(self.weights) for _ in range(3))
        self.adam_steps, self.updates = self.weights.new_zeros(()), 0
        self._parts = _split(self._gradient, online)
        is_plain = not (settings.convolutions or settings.dueling or settings.prioritised)
        own = _split(self.weights, online)
        self._backprop = Backprop(own, self._parts, settings.layer_norm) if is_plain else None
        # Between two refreshes the targets are fixed, so a burst of updates can share one draw.
        self.burst = (
            math.gcd(settings.updates_per_round, settings.target_period, 8) if is_plain else 1
        )
        self.stride = math.gcd(settings.steps_per_round, 32)
        self._act: Callable[[], None] = self.act
        self._update: Callable[[], None] = self.update
        if graphs:
            self._update = Graphed(self.update, self.weights.device)
            if isinstance(actors.envs, Simulator):
                self._act = Graphed(self.act, self.weights.device)

    def round(self, done: int) -> None:
        """Act, and then learn. ``done`` counts the rounds before this one."""
        self.actors.explore(self.settings.epsilon(done))
        if isinstance(self.replay, PrioritisedReplay):
            self.replay.correction.fill_(0.4 + 0.6 * done / self.settings.rounds)
        for _ in range(self.settings.steps_per_round // self.stride):
            self._act()
        for _ in range(self.settings.updates_after(done) // self.burst):
            self._update()
            self.updates += self.burst
            if self.updates % self.settings.target_period == 0:
                self.frozen.copy_(self.weights)

    def close(self) -> None:
        """Let go of the two pieces, which refer back to this learner.

        That cycle would keep the replay until the garbage collector ran, and if it ran while a
        later run was recording, destroying these graphs would spoil the recording.
        """
        del self._act, self._update

    @torch.inference_mode()
    def act(self) -> None:
        """One stride of steps, in every copy."""
        networks = self._backprop.forward if self._backprop else self.online
        self.replay.extend(self.actors.steps(networks, self.stride))

    def update(self) -> None:
        """One burst of gradient steps."""
        if self._backprop:
            self._update_by_hand(self._backprop)
            return
        batch = self.replay.sample(self.settings.batch_size)
        y = td_target(self.online, self.target, batch, self.settings.double)
        with torch.enable_grad():
            q = self.online(batch.obs).gather(2, batch.action.unsqueeze(2)).squeeze(2)
        errors = q.detach() - y
        if isinstance(self.replay, PrioritisedReplay):
            self.replay.reprioritise(errors)
        slope = self._slope(errors, batch.weight)
        gradients = torch.autograd.grad(q, list(self.online.parameters()), slope)
        for part, gradient in zip(self._parts, gradients, strict=True):
            part.copy_(gradient)
        self._descend()

    @torch.inference_mode()
    def _update_by_hand(self, network: Backprop) -> None:
        size, double = self.settings.batch_size, self.settings.double
        drawn = self.replay.sample(size * self.burst)
        next_q = self.target(drawn.next_obs)
        fixed = next_q if double else drawn.reward.addcmul(drawn.discount, next_q.amax(dim=2))
        for known, *columns in zip(*(x.split(size, dim=1) for x in (fixed, *drawn)), strict=True):
            batch, y = Batch(*columns), known
            if double:
                choice = network.forward(batch.next_obs).argmax(dim=2, keepdim=True)
                y = batch.reward.addcmul(batch.discount, known.gather(2, choice).squeeze(2))
            q, taken = network.forward(batch.obs), batch.action.unsqueeze(2)
            slope = self._slope(q.gather(2, taken).squeeze(2).sub_(y), batch.weight)
            network.backward(q.zero_().scatter_(2, taken, slope.unsqueeze(2)))
            self._descend()

    def _slope(self, errors: Tensor, weight: Tensor) -> Tensor:
        """The derivative of the mean loss in each Q-value."""
        if self.settings.huber:
            return errors.clamp(-1, 1).mul_(weight).mul_(1 / self.settings.batch_size)
        return (errors * weight).mul_(2 / self.settings.batch_size)

    def _descend(self) -> None:
        if (limit := self.settings.max_gradient) is not None:  # each seed's own is clipped
            rows = [part.flatten(1) for part in self._parts]
            lengths = torch.stack([torch.linalg.vector_norm(row, dim=1) for row in rows], dim=1)
            scale = (
                limit / (torch.linalg.vector_norm(lengths, dim=1, keepdim=True) + 1e-6)
            ).clamp_(max=1)
            for row in rows:
                row.mul_(scale)
        adam(
            [self.weights],
            [self._gradient],
            [self.mean],
            [self.square],
            [],
            [self.adam_steps],
            fused=True,
            capturable=self.weights.is_cuda,
            lr=self.settings.learning_rate,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )


def _flatten(networks: QNetworks) -> Tensor:
    """Move the parameters into one vector, of which they become views."""
    vector = torch.cat([parameter.detach().flatten() for parameter in networks.parameters()])
    for parameter, part in zip(networks.parameters(), _split(vector, networks), strict=True):
        parameter.data = part
    return vector


def _split(vector: Tensor, networks: QNetworks) -> list[Tensor]:
    shapes = [parameter.shape for parameter in networks.parameters()]
    parts = vector.split([shape.numel() for shape in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
