"""The network in PyTorch, for training. The package runs the same layers without PyTorch.

It is a U-Net (Ronneberger, Fischer and Brox, 2015) of residual blocks, as in DRUNet (Zhang and
others, "Plug-and-play image restoration with deep denoiser prior", 2021), but a hundredth of the
size. It works at a half, a quarter and an eighth of the grid's resolution, and predicts the noise.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (32, 48, 64)  # channels at each resolution; time grows with their squares


class Convolution(nn.Module):
    """Its weights are kept as a matrix, which is the form that the Muon optimizer needs."""

    def __init__(self, inputs: int, outputs: int, side: int, gain: float = 1.0) -> None:
        super().__init__()
        self.side, fan_in = side, side * side * inputs
        self.weight = nn.Parameter(torch.randn(outputs, fan_in) * gain / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def filters(self) -> Tensor:
        """The weights as (outputs, inputs, side, side)."""
        return self.weight.view(len(self.weight), self.side, self.side, -1).permute(0, 3, 1, 2)

    def forward(self, features: Tensor, stride: int = 1) -> Tensor:
        return functional.conv2d(features, self.filters(), self.bias, stride, self.side // 2)


class Entry(Convolution):
    """The first layer. Its filters on the field sum to zero, so an offset changes nothing."""

    def filters(self) -> Tensor:
        field, empty = super().filters().split(1, dim=1)
        return torch.cat([field - field.mean(dim=(2, 3), keepdim=True), empty], dim=1)

    def forward(self, noisy: Tensor, present: Tensor) -> Tensor:
        margins = (1, 1 + noisy.shape[3] % 2, 1, 1 + noisy.shape[2] % 2)
        field = functional.pad(noisy, margins, "replicate")
        empty = 1 - functional.pad(present, margins)
        both = torch.cat([field, empty], dim=1).contiguous(memory_format=torch.channels_last)
        return functional.conv2d(both, self.filters(), self.bias, stride=2)


class Block(nn.Module):
    """Two convolutions with a rectifier between them, added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Convolution(width, width, 3), Convolution(width, width, 3, 0.2)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu_())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.entry = Entry(2, fine, 4, 0.5)
        self.blocks = nn.ModuleList(map(Block, (fine, middle, coarse, coarse, middle, fine)))
        self.down = nn.ModuleList([Convolution(fine, middle, 3), Convolution(middle, coarse, 3)])
        self.up = nn.ModuleList(
            [Convolution(coarse, 4 * middle, 1, 0.3), Convolution(middle, 4 * fine, 1, 0.3)]
        )
        self.exit = Convolution(fine, 4, 3, 0.1)

    def features(self, noisy: Tensor, present: Tensor) -> Tensor:
        """The last features, at half resolution."""
        entered = self.entry(noisy, present)
        if torch.is_grad_enabled():
            entered = entered.bfloat16()  # trains about twice as fast
        with torch.autocast("cpu", torch.bfloat16, enabled=torch.is_grad_enabled()):
            fine = self.blocks[0](entered)
            middle = self.blocks[1](self.down[0](fine, stride=2))
            coarse = self.blocks[3](self.blocks[2](self.down[1](middle, stride=2)))
            middle = self.blocks[4](middle + _doubled(self.up[0](coarse), middle))
            return self.blocks[5](fine + _doubled(self.up[1](middle), fine))

    def forward(self, noisy: Tensor, present: Tensor) -> Tensor:
        """The predicted noise in each cell."""
        features = self.features(noisy, present)
        with torch.autocast("cpu", torch.bfloat16, enabled=torch.is_grad_enabled()):
            return _doubled(self.exit(features), noisy).float()

    def save(self, path: Path) -> None:
        """Write each layer as a matrix: a row for each output channel, with the bias last."""
        matrices = {}
        for name, layer in self.named_modules():
            if isinstance(layer, Convolution):
                weights = layer.filters().permute(0, 2, 3, 1).flatten(1)
                matrix = torch.column_stack([weights, layer.bias]).detach()
                # Rounded to 16 bits, the first filters would no longer sum to zero.
                matrices[name] = (matrix if layer is self.entry else matrix.half()).numpy()
        np.savez_compressed(path, **matrices)


def _doubled(features: Tensor, like: Tensor) -> Tensor:
    """Spread each position's channels over 2 × 2 positions, and cut to the size of `like`."""
    count, channels, rows, columns = features.shape
    cells = features.permute(0, 2, 3, 1).reshape(count, rows, columns, 2, channels // 2)
    doubled = cells.transpose(2, 3).reshape(count, 2 * rows, 2 * columns, channels // 4)
    return doubled[:, : like.shape[2], : like.shape[3]].permute(0, 3, 1, 2)
