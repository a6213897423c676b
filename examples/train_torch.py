"""Train a small CNN on built Fashion-MNIST with PyTorch's DistributedDataParallel. TensorFlow is never imported.

shardwright build /usr/share/datasets/fashion-mnist fashion
torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/train_torch.py fashion --version 1

With --checkpoint, a run that was stopped goes on where it was, on any number of processes that divides the batch.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader

import shardwright

BATCH = 128


def to_tensor(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"data": torch.from_numpy(record["data"]).permute(2, 0, 1) / 255}


def network(info: shardwright.Dataset) -> nn.Module:
    height, width, channels = info.shape
    return nn.Sequential(
        nn.Conv2d(channels, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * -(-height // 4) * -(-width // 4), 128),
        nn.ReLU(),
        nn.Linear(128, len(info.classes)),
    )


def loader(info: shardwright.Dataset, split: str, **options: Any) -> DataLoader:
    """This process's part of each global batch. Padding fills the last one, so that no process sits a step out."""
    rank, world_size = distributed.get_rank(), distributed.get_world_size()
    batches = info.sampler(split, batch_size=BATCH, remainder="pad", rank=rank, world_size=world_size, **options)
    return DataLoader(info.records(split, to_tensor), batch_sampler=batches, num_workers=1)


def total(values: torch.Tensor) -> torch.Tensor:
    """The sum over all processes."""
    summed = values.sum()
    distributed.all_reduce(summed)
    return summed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", help="the OUTPUT of `shardwright build`")
    parser.add_argument("--version", type=int, required=True, help="so that every process reads the same one")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--checkpoint", type=Path, help="a file to resume from, and to save to after each epoch")
    arguments = parser.parse_args()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    leads = distributed.get_rank() == 0
    torch.manual_seed(0)

    info = shardwright.Dataset.open(arguments.dataset, arguments.version)
    model = network(info).to(device)
    optimizer, step = torch.optim.Adam(model.parameters(), 2e-3), 0
    if arguments.checkpoint and arguments.checkpoint.exists():
        saved = torch.load(arguments.checkpoint, map_location=device)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step = saved["step"]

    parallel, steps, seen = nn.parallel.DistributedDataParallel(model), info.steps("train", BATCH), 0
    for batch in loader(info, "train", shuffle=True, epochs=arguments.epochs, start_step=step):
        images, labels, weights = (batch[name].to(device) for name in ("data", "label", "weight"))
        losses = nn.functional.cross_entropy(parallel(images), labels, reduction="none")
        real = total(weights)
        optimizer.zero_grad()
        # DistributedDataParallel averages over the processes, so this is the mean over the global batch.
        ((losses * weights).sum() * distributed.get_world_size() / real).backward()
        optimizer.step()
        step, seen = step + 1, seen + int(real)
        if step % steps == 0 and leads:
            print(f"Epoch {step // steps}: {seen:,} images so far in this run", flush=True)
            if arguments.checkpoint:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
                torch.save(state, partial := Path(f"{arguments.checkpoint}.partial"))
                partial.replace(arguments.checkpoint)

    right = torch.zeros((), device=device)
    with torch.no_grad():
        for batch in loader(info, "test"):
            images, labels, weights = (batch[name].to(device) for name in ("data", "label", "weight"))
            right += ((model(images).argmax(1) == labels) * weights).sum()
    accuracy = total(right) / info.counts["test"]
    if leads:
        print(f"Test accuracy on {distributed.get_world_size()} processes: {accuracy:.4f}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
