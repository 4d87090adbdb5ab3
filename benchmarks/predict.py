"""Images a second from files to labels: shotfit, without its cache, beside stock transformers."""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from common import hardware, in_own_process, peak_gigabytes, report
from PIL import Image

import shotfit
from shotfit.data.sources import find_images
from shotfit.defaults import BACKBONE

BATCH = 8


def measured(label, paths):
    label(paths[:BATCH])
    start = time.perf_counter()
    label(paths)
    return len(paths) / (time.perf_counter() - start), peak_gigabytes()


def fit(data, model):
    shotfit.Classifier("auto").fit(data).save(model)
    shotfit.Classifier("probe").fit(data).save(model.with_name("probe"))


def with_shotfit(model, paths):
    classifier = shotfit.load(model, device="cpu", cache=False, progress=False)
    return measured(lambda some: list(classifier.label(some)), paths)


@torch.inference_mode()
def with_transformers(paths):
    from transformers import AutoImageProcessor, AutoModel

    model, processor = (
        AutoModel.from_pretrained(BACKBONE),
        AutoImageProcessor.from_pretrained(BACKBONE),
    )
    classes = torch.randn(model.config.vision_config.hidden_size, 10)

    def label(some):
        for start in range(0, len(some), BATCH):
            images = [Image.open(path).convert("RGB") for path in some[start : start + BATCH]]
            features = model.get_image_features(**processor(images, return_tensors="pt"))
            (features.pooler_output @ classes).argmax(1)

    return measured(label, paths)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train and test splits")
    parser.add_argument("--images", type=int, default=48)
    arguments = parser.parse_args()
    paths = find_images(arguments.data / "test")[: arguments.images]
    with tempfile.TemporaryDirectory() as folder:
        in_own_process(fit, arguments.data, Path(folder, "auto"))
        baseline, memory = in_own_process(with_transformers, paths)
        report(hardware=hardware())
        report(side="transformers fp32", images_a_second=baseline, peak_gigabytes=memory)
        for name in "probe", "auto":
            rate, memory = in_own_process(with_shotfit, Path(folder, name), paths)
            report(side=name, images_a_second=rate, ratio=rate / baseline, peak_gigabytes=memory)
