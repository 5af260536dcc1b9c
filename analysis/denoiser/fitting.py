"""The optimization that teaches the network to predict the noise."""

import time
from pathlib import Path

import torch

from analysis.denoiser.examples import Examples
from analysis.denoiser.model import UNet

_LEARNING_RATE = 2e-3
_WARM_UP = 100  # steps
_REPORT_EVERY = 500  # steps
# The loss is the logarithm of each cut's error, so that easy and hard cuts count alike. This floor,
# in noise variances, keeps nearly blank cuts from taking over.
_ERROR_FLOOR = 0.01


def fit_noise(network: UNet, examples: Examples, steps: int, checkpoint: Path) -> None:
    """Train by Muon (Jordan and others, 2024), with Adam for the outer layers and the biases."""
    inner = [
        weight
        for part in (network.blocks, network.down, network.up)
        for weight in part.parameters()
        if weight.ndim == 2
    ]
    outer = [weight for weight in network.parameters() if all(weight is not w for w in inner)]
    optimizers = [
        torch.optim.Muon(inner, _LEARNING_RATE, 0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(outer, _LEARNING_RATE, betas=(0.9, 0.99), fused=True),
    ]
    total, start = 0.0, time.process_time()
    for step in range(1, steps + 1):
        noisy, noise, present = examples.batch()
        squares = (network(noisy, present) - noise).square() * present
        errors = squares.sum(dim=(1, 2, 3)) / present.sum(dim=(1, 2, 3))
        loss = (errors + _ERROR_FLOOR).log().mean()
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        for optimizer in optimizers:
            rate = _LEARNING_RATE * min(step / _WARM_UP, 1 - (step - 1) / steps)
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        total += loss.item()
        if step % _REPORT_EVERY == 0 or step == steps:
            mean = total / ((step - 1) % _REPORT_EVERY + 1)
            print(f"step {step}: loss {mean:.3f}, {time.process_time() - start:.0f} s", flush=True)
            torch.save(network.state_dict(), checkpoint)
            total = 0.0
