"""Prints the rate of torchvision's ImageFolder: with_torchvision.py FOLDER train|centre BATCH STEPS WORKERS."""

import sys

import torch
from pace import rate
from torchvision import datasets, transforms

if __name__ == "__main__":
    folder, work, (batch, steps, workers) = sys.argv[1], sys.argv[2], map(int, sys.argv[3:])
    crop = {
        "train": [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()],
        "centre": [transforms.Resize(256), transforms.CenterCrop(224)],
    }[work]
    photos = datasets.ImageFolder(folder, transforms.Compose([*crop, transforms.ToTensor()]))
    order = torch.utils.data.RandomSampler(photos, num_samples=100 * batch * steps)
    print(rate(torch.utils.data.DataLoader(photos, batch, sampler=order, num_workers=workers), batch, steps))
