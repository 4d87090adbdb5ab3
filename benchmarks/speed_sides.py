"""One side of speed_predicting.py's race, in a process of its own.

It gets ready, and then prints its images a second for each line that it reads. Only the side
`files` runs under another release, so the others import what they need themselves.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import shotfit
from shotfit.common.defaults import BACKBONE

OPERATIONS = 35.4e9  # in the stock model's products, for one image


def files(paths, device, precision):
    """From files to rows, with the default method."""
    classifier = shotfit.Classifier(precision=precision, device=device, cache=False, progress=False)
    classifier.fit(paths[:4], ["field", "field", "harbor", "harbor"])

    def label():
        assert {row.status for row in classifier.label(paths)} <= {"ok", "unsure"}

    return label


def resized(path):
    return np.asarray(Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BICUBIC))


def tower(paths, device, precision):
    from shotfit.backbones import load_backbone

    backbone = load_backbone(BACKBONE, device=device, precision=precision)
    pixels = torch.from_numpy(np.stack([*map(resized, paths)]))
    return lambda: backbone.encode_images(pixels).cpu()


def limit(paths, device):
    """As many operations as the stock model has, in bare int8 products that fit in the cache."""
    from shotfit.backbones.kernels import best_kernel
    from shotfit.backbones.lanes import side_by_side
    from shotfit.backbones.layers import IDENTITY

    size = 1024
    weight = torch.randint(-64, 64, (size, size), dtype=torch.int8)
    product = best_kernel()(weight, torch.ones(size), size, torch.float32)
    x = torch.randint(256, (size, size), dtype=torch.uint8)

    def multiply(_):
        product(x, 1.0, 0, None, IDENTITY)

    def work():
        side_by_side(multiply, range(round(len(paths) * OPERATIONS / (2 * size**3))))

    return work


def stock_model(**settings):
    from transformers import SiglipVisionModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    return SiglipVisionModel.from_pretrained(BACKBONE, **settings).requires_grad_(False)


def transformers(paths, device, dtype):
    from transformers import AutoImageProcessor

    dtype, processor = getattr(torch, dtype), AutoImageProcessor.from_pretrained(BACKBONE)
    model = stock_model(dtype=dtype).to(device)
    size, workers = (8, 0) if device == "cpu" else (64, min(8, os.cpu_count()))
    loader = torch.utils.data.DataLoader(
        paths,
        size,
        collate_fn=lambda some: processor([*map(Image.open, some)], return_tensors="pt"),
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
    )
    return lambda: torch.cat(
        [model(batch.pixel_values.to(device, dtype)).pooler_output.cpu() for batch in loader]
    )


def openvino(paths, device, model):
    from speed_openvino import encoder

    encode = encoder(model)
    return lambda: encode(paths)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    side, paths, features, *arguments = json.loads(sys.argv[1])
    work = globals()[side](paths, *arguments)
    if (rows := work()) is not None:
        np.save(Path(features), torch.as_tensor(rows).float().numpy())
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        work()
        print(len(paths) / (time.perf_counter() - start), flush=True)
