"""Many independent networks, computed as one."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def random_layer(
    generators: Sequence[np.random.Generator], inputs: int, outputs: int
) -> tuple[Tensor, Tensor]:
    """Weights and biases in the range of torch's own layers, without its global generator."""
    draws = np.stack([rng.uniform(-1, 1, (inputs + 1, outputs)) for rng in generators])
    layer = torch.tensor(draws / inputs**0.5, dtype=torch.float32)
    return layer[:, 1:].clone(), layer[:, :1].clone()


class Networks(nn.Module):
    """One multilayer perceptron per generator: ``[members, n, inputs] -> [members, n, outputs]``.

    A small network leaves the processor idle, so a stack of them costs little more than one. The
    members share no weights, and Adam works weight by weight, so they train independently.
    """

    def __init__(
        self, generators: Sequence[np.random.Generator], sizes: Sequence[int], layer_norm: bool
    ) -> None:
        super().__init__()
        self.layer_norm = layer_norm
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in pairwise(sizes):
            weight, bias = random_layer(generators, inputs, outputs)
            self.weights.append(weight)
            self.biases.append(bias)

    def forward(self, x: Tensor, frozen: bool = False) -> Tensor:
        """Run each member on its own rows. ``frozen`` weights get no gradient."""
        # Iterating over a ParameterList itself costs as much as a small layer does.
        weights: Any = self.weights._parameters.values()
        biases: Any = self.biases._parameters.values()
        for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            if depth:
                x = (nn.functional.layer_norm(x, x.shape[-1:]) if self.layer_norm else x).relu_()
            if frozen:
                weight, bias = weight.detach(), bias.detach()
            x = torch.baddbmm(bias, x, weight)
        return x

    def member(self, index: int) -> "Networks":
        """A copy of one member, as a stack of one."""
        alone = deepcopy(self).requires_grad_(False)
        for parameter in alone.parameters():
            parameter.data = parameter.data[index : index + 1].clone()
        return alone

    def tensor(self, array: np.ndarray) -> Tensor:
        """An array as float32, on this network's device."""
        return torch.tensor(array, dtype=torch.float32, device=self.weights[0].device)

    @torch.no_grad()
    def move_towards(self, other: "Networks", share: float = 1.0) -> None:
        """Move the weights a ``share`` of the way to another's. 1 copies them."""
        for mine, theirs in zip(self.parameters(), other.parameters(), strict=True):
            mine.lerp_(theirs, share)

    @torch.no_grad()
    def copy_members(self, other: "Networks", members: np.ndarray) -> None:
        """Take another's weights for the members that a Boolean mask picks."""
        mask = torch.tensor(members, device=self.weights[0].device)
        for mine, theirs in zip(self.parameters(), other.parameters(), strict=True):
            mine[mask] = theirs[mask]
