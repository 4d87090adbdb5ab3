"""Test-time tuning beside the bare encoding of 64 views: 200 classes, CLIP ViT-B/16's shapes."""

import argparse
import time

import torch
from common import imagenet_classes, noise, random_clip, report

import shotfit
from shotfit.adapt import TPT, DynaPrompt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("classnames", help="ImageNet's classnames.txt")
classes = imagenet_classes(parser.parse_args().classnames, 200)
base = shotfit.Classifier(backbone=random_clip(), classes=classes, device="cpu", cache=False).fit()


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


with torch.no_grad():
    stream = base.adapt(TPT())
    base.adapt(TPT(views=2)).predict_proba(noise(1))  # warm-up
    encoding, (views,) = timed(list, stream._encoder.stream(noise(1), stream._adapter.views))
    tuning, _ = timed(stream._adapter.probabilities, views[None], None)
    report(adaptation="tpt", encoding_seconds=encoding, total_over_encoding=1 + tuning / encoding)

    # Without its two tests DynaPrompt selects every prompt in its buffer.
    adapter = base.adapt(DynaPrompt(entropy_test=False, probability_test=False))._adapter
    adapter.probabilities(views[None], None)
    one = adapter.state
    for count in 1, 3, 10:
        adapter.state = {name: tensor.repeat(count, 1, 1) for name, tensor in one.items()}
        tuning, _ = timed(adapter.probabilities, views[None], None)
        report(
            adaptation="dynaprompt", selected=count, each_over_encoding=tuning / count / encoding
        )
