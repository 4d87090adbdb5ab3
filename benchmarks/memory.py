"""Peak memory of one training step of each method, with 1,000 classes on CLIP ViT-B/16's shapes."""

import argparse
import time

import torch
from common import imagenet_classes, in_own_process, noise, peak_gigabytes, random_clip, report

from shotfit.backbones import load_backbone
from shotfit.data.templates import DEFAULT
from shotfit.methods.registry import METHODS
from shotfit.training.encoder import Encoder
from shotfit.training.task import Images, Task

METHOD_NAMES = ["coop", "cocoop", "ivlp", "maple", "promptsrc", "kgcoop", "prograd", "cvte", "lora"]


def step(name, folder, names):
    """One batch of the paper's size, at most 8 images; the text tower's cost ignores the rest."""
    backbone = load_backbone(str(folder), device="cpu")
    targets = torch.arange(8)
    images = Images(noise(8), targets, targets, Encoder(backbone))
    method = METHODS[name](epochs=1, **({"templates": 1} if name == "promptsrc" else {}))
    task = Task(backbone, names, (DEFAULT,), "paper", images)
    method = method.filled(method.defaults(task))
    one_batch = Task(
        backbone, names, (DEFAULT,), "paper", images.subset(targets[: method.batch_size])
    )
    start = time.perf_counter()
    method.build(backbone, names, task.templates).fit(one_batch)
    seconds = time.perf_counter() - start
    report(
        method=name, images=len(one_batch.train), seconds=seconds, peak_gigabytes=peak_gigabytes()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("classnames", help="ImageNet's classnames.txt")
    parser.add_argument("methods", nargs="*", default=METHOD_NAMES)
    arguments = parser.parse_args()
    folder = in_own_process(random_clip)
    names = tuple(imagenet_classes(arguments.classnames, 1000).values())
    for name in arguments.methods:
        in_own_process(step, name, folder, names)
