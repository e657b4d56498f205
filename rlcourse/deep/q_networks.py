"""DQN's networks: convolutions, if the task shows pictures, and then a perceptron."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse.deep.networks import Networks, random_layer
from rlcourse.deep.settings import DQNSettings


class QNetworks(Networks):
    """One Q-network per generator: ``[seeds, n, history * frame size] -> [seeds, n, A]``."""

    def __init__(
        self,
        generators: Sequence[np.random.Generator],
        frame_shape: tuple[int, ...],
        n_actions: int,
        settings: DQNSettings,
    ) -> None:
        kernels, sizes = layout(frame_shape, n_actions, settings)
        super().__init__(generators, sizes, settings.layer_norm)
        self.dueling, self.obs_size = settings.dueling, settings.history * math.prod(frame_shape)
        self.picture = (settings.history, *frame_shape, 1)[:4]  # frames, height, width, channels
        self.convolutions = settings.convolutions
        self.kernels, self.offsets = nn.ParameterList(), nn.ParameterList()
        for inputs, filters, _ in kernels:
            kernel, offset = random_layer(generators, inputs, filters)
            self.kernels.append(kernel)
            self.offsets.append(offset)

    def forward(self, x: Tensor, frozen: bool = False) -> Tensor:
        """Each seed's Q-values, for its own rows."""
        q = super().forward(self.see(x) if self.convolutions else x, frozen)
        if self.dueling:  # the first output is the state's value, and the rest are advantages
            value, advantage = q[..., :1], q[..., 1:]
            q = value + advantage - advantage.mean(dim=2, keepdim=True)  # equation (10.2)
        return q

    def see(self, pictures: Tensor) -> Tensor:
        """Turn pictures into features, by the convolutional layers."""
        seeds, n, _ = pictures.shape
        x = pictures.view(seeds, n, *self.picture).movedim(2, 4).flatten(4)  # frames as channels
        x = x / 255 if x.dtype == torch.uint8 else x.float()
        layers = zip(self.kernels, self.offsets, self.convolutions, strict=True)
        for kernel, offset, (_, size, stride) in layers:
            x = convolve(x, kernel, offset, size, stride)
            x = (nn.functional.layer_norm(x, x.shape[2:]) if self.layer_norm else x).relu()
        return x.flatten(2)


def convolve(x: Tensor, kernel: Tensor, offset: Tensor, size: int, stride: int) -> Tensor:
    """Apply one linear layer to every patch of ``x [seeds, n, height, width, channels]``."""
    patches = x.unfold(2, size, stride).unfold(3, size, stride).movedim(4, 6)
    rows = patches.reshape(len(x), -1, size * size * x.shape[4])  # one for each place, flattened
    return torch.baddbmm(offset, rows, kernel).view(*patches.shape[:4], -1)


def layout(
    frame_shape: tuple[int, ...], n_actions: int, settings: DQNSettings
) -> tuple[list[tuple[int, int, int]], list[int]]:
    """Each convolution's inputs, filters and places, and the sizes of the perceptron's layers."""
    height, width, depth = (*frame_shape, 1, 1)[:3]
    channels, kernels = settings.history * depth, []
    for filters, size, stride in settings.convolutions:
        if size > min(height, width):
            raise ValueError(
                f"convolutions has a kernel of size {size}, but the picture is {height} by {width} "
                "at that layer. Use smaller kernels or strides, and put the channels last."
            )
        height, width = ((side - size) // stride + 1 for side in (height, width))  # equation (10.1)
        kernels.append((size * size * channels, filters, height * width))
        channels = filters
    return kernels, [
        channels * height * width,
        *settings.hidden,
        n_actions + settings.dueling,
    ]


def count_weights(frame_shape: tuple[int, ...], n_actions: int, settings: DQNSettings) -> int:
    """How many weights one seed's network has."""
    kernels, sizes = layout(frame_shape, n_actions, settings)
    dense = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    return dense + sum((inputs + 1) * filters for inputs, filters, _ in kernels)
