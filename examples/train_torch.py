"""Train a small torch model to tell which way a square moves, on generated clips."""

import argparse

import torch
from common import DIRECTIONS, moving_squares

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from mediaio.integrations.torch import ClipDataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if mediaio.cuda.is_available() else "cpu")
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args()

    torch.manual_seed(0)
    # A clip's three grey frames are the channels of one picture.
    layers = torch.nn.Conv2d(3, 16, 5), torch.nn.ReLU(), torch.nn.AdaptiveMaxPool2d(1), torch.nn.Flatten()
    model = torch.nn.Sequential(*layers, torch.nn.Linear(16, len(DIRECTIONS))).to(options.device)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)

    with moving_squares() as (paths, directions):
        labels = torch.tensor(directions)
        dataset = ClipDataset(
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
            dataset.set_epoch(epoch)
            losses = []
            for batch in dataset:
                targets = labels[batch.source_indices].to(options.device)
                loss = torch.nn.functional.cross_entropy(model(batch.video[..., 0]), targets)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                losses.append(loss.detach())
            print(f"epoch {epoch}: loss {torch.stack(losses).mean():.3f}")
    print(dataset.stats)


if __name__ == "__main__":
    main()
