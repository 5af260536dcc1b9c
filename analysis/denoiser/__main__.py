"""Train the denoising network: `python -m analysis.denoiser`, with the `train` extra installed.

The default arguments made the weights in the package, in about 20 minutes on one core with
AVX-512 and bfloat16. Another processor rounds differently, so its weights differ but are as good.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from analysis.denoiser.examples import Examples
from analysis.denoiser.fitting import fit_noise
from analysis.denoiser.model import UNet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write checkpoints and the weights")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fields", type=int, default=8000, help="how many to generate")
    parser.add_argument("--steps", type=int, default=30_000)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    torch.manual_seed(arguments.seed)
    examples = Examples(np.random.default_rng(arguments.seed), arguments.fields)
    network = UNet()
    fit_noise(network, examples, arguments.steps, arguments.folder / "checkpoint.pt")
    network.save(arguments.folder / "unet.npz")


if __name__ == "__main__":
    main()
