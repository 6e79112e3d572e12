"""Run by torchrun: each rank goes through its share, meeting the others at every step, and writes what it saw."""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from mediaio import samplers
from mediaio.integrations.torch import ClipDataset
from tests.helpers import barcodes

listed = Path(sys.argv[1])
dataset = ClipDataset(listed, samplers.Uniform(2), batch_size=2, shuffle=True)  # before there is a group
dist.init_process_group("gloo")
steps = []
for batch in dataset:
    dist.all_reduce(torch.ones(1))
    steps.append([batch.source_indices.tolist(), batch.padded.tolist(), barcodes(batch.video[:, 0].numpy())])
seen = {"steps": steps, "length": len(dataset), "failed": [failure.index for failure in dataset.failures]}
listed.with_name(f"{dist.get_rank()}.json").write_text(json.dumps(seen))
dist.destroy_process_group()
