"""Train a small JAX model to tell which way a square moves, on generated clips."""

import argparse
import os
from typing import Any

import jax
import numpy as np
from common import DIRECTIONS, moving_squares

import mediaio
from mediaio import samplers
from mediaio import transforms as T

# Left alone, JAX takes three quarters of the GPU's memory when it is first used, and leaves too little for decoding.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def loss_of(weights: Any, clips: Any, labels: Any) -> Any:
    """A clip's three grey frames are the channels of one picture."""
    kernel, readout = weights
    features = jax.nn.relu(jax.lax.conv(clips[..., 0], kernel, (1, 1), "VALID")).max((2, 3))
    return -(jax.nn.log_softmax(features @ readout) * jax.nn.one_hot(labels, len(DIRECTIONS))).sum(1).mean()


def step(weights: Any, clips: Any, labels: Any) -> tuple[Any, Any]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, clips, labels)
    return jax.tree.map(lambda weight, gradient: weight - 0.2 * gradient, weights, gradients), loss


def main() -> None:
    on_gpu = mediaio.cuda.is_available() and jax.default_backend() == "gpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if on_gpu else "cpu")
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args()

    rng, train = np.random.default_rng(0), jax.jit(step)
    weights = [rng.normal(0, 0.2, shape).astype(np.float32) for shape in ((16, 3, 5, 5), (16, len(DIRECTIONS)))]

    with moving_squares() as (paths, directions):
        labels = np.array(directions)
        loader = mediaio.ClipLoader(
            paths,
            samplers.RandomClips(3, stride=2),
            batch_size=8,
            shuffle=True,
            transforms=[T.Resize(18), T.RandomCrop(16)],
            format="gray",
            dtype="float32",
            device=options.device,
        )
        for epoch in range(options.epochs):
            loader.set_epoch(epoch)
            losses = []
            for batch in loader:
                weights, loss = train(weights, jax.dlpack.from_dlpack(batch.video), labels[batch.source_indices])
                losses.append(loss)
            print(f"epoch {epoch}: loss {np.mean(losses):.3f}")
    print(loader.stats)


if __name__ == "__main__":
    main()
