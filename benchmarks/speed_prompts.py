"""Training and test-time tuning on CLIP ViT-B/16's shapes, with ImageNet's class names."""

import os
import time
import warnings
from itertools import pairwise

import torch
from common import (
    best_seconds,
    imagenet_classes,
    in_own_process,
    peak_gigabytes,
    random_clip,
    report,
)

import shotfit
from shotfit.adapt import TPT, DynaPrompt
from shotfit.backbones import load_backbone
from shotfit.datasets.sources import find_images
from shotfit.datasets.templates import DEFAULT
from shotfit.features.encoder import Encoder
from shotfit.fitting.learning import learn
from shotfit.methods.registry import METHODS
from shotfit.scoring.predictor import Predictor
from shotfit.training import graphs
from shotfit.training.task import Images, Task

BATCHES = {"coop": 32, "cocoop": 1, "maple": 4, "promptsrc": 4}
# Stages and teachers that are paid for once, not at each step.
ONE_OFF = {"warm_epochs": 0, "settle_epochs": 0, "templates": 1}


class Setting:
    def __init__(self, data, classes, device):
        self.folder, self.device = in_own_process(random_clip), device
        self.classes = imagenet_classes(data / "official/classnames.txt", classes)
        self.names = tuple(self.classes.values())
        self.paths = find_images(data / "ucmerced/test")


def training(given, _):
    setting = Setting(given.data, 100, given.device)
    for name, batch in BATCHES.items():
        theirs = in_own_process(baseline, name, setting)
        for recipe in "fast", "paper":
            ours = in_own_process(step, name, recipe, batch, setting)
            compare(name, ours, theirs, recipe=recipe, batch=batch)
            if given.device == "cuda":
                replayed = in_own_process(replayed_step, name, recipe, batch, setting)
                compare(f"{name} as a CUDA graph, beside our step", replayed, ours, recipe=recipe)
    theirs = in_own_process(baseline, "cocoop_prediction", setting)
    compare("cocoop prediction", in_own_process(cocoop_prediction, setting), theirs)


def tuning(given, _):
    setting = Setting(given.data, 200, given.device)
    for name in "tpt", "dynaprompt":
        compare(name, in_own_process(tuned, name, setting), in_own_process(baseline, name, setting))


def compare(path, ours, theirs, **conditions):
    report(
        path=path,
        **conditions,
        seconds=ours[0],
        baseline_seconds=theirs[0],
        ratio=theirs[0] / ours[0],
        peak_gigabytes=ours[1],
        baseline_gigabytes=theirs[1],
    )


def baseline(name, setting):
    import stock_prompts

    make, device = getattr(stock_prompts, name), setting.device
    stock_prompts.cocoop(
        stock_prompts.Stock(setting.folder, setting.names[:2], device)
    )()  # warm-up
    work = make(stock_prompts.Stock(setting.folder, setting.names, device))
    return best_seconds(work, device, rounds=1 if device == "cpu" else 5), peak_gigabytes(device)


def task_of(setting, recipe, images, on_epoch=None):
    backbone = load_backbone(str(setting.folder), device=setting.device)
    targets = torch.arange(images, device=backbone.device)
    train = Images(setting.paths[:images], targets, targets, Encoder(backbone))
    return Task(backbone, setting.names, (DEFAULT,), recipe, train, on_epoch=on_epoch)


def step(name, recipe, batch, setting, steps=5):
    """Epochs of one step each, through the real loop, with the loading of their images."""
    times = []

    def note_time(model, *_):
        next(model.parameters()).sum().item()  # waits for a GPU
        times.append(time.perf_counter())

    kind = METHODS[name]
    options = {key: value for key, value in ONE_OFF.items() if key in kind.option_names()}
    learn(
        kind(epochs=steps, batch_size=batch, **options),
        task_of(setting, recipe, batch, note_time),
        0,
    )
    seconds = sorted(after - before for before, after in pairwise(times[1:]))
    return seconds[len(seconds) // 2], peak_gigabytes(setting.device)


def replayed_step(name, recipe, batch, setting):
    """With so many steps that the median is a replay. Falling back to plain steps is an error."""
    os.environ[graphs.SWITCH] = "1"
    warnings.filterwarnings("error", ".*without CUDA graphs")
    return step(name, recipe, batch, setting, steps=8 * graphs.WARM_UP_STEPS)


def cocoop_prediction(setting):
    from shotfit.datasets.classes import as_classes
    from shotfit.stream import Stream

    model = learn(METHODS["cocoop"](epochs=0), task_of(setting, "paper", 1), 0)
    stream = Stream(Predictor(model, as_classes(setting.classes)), cache=False)
    seconds = best_seconds(lambda: stream.predict_proba(setting.paths[:16]), setting.device, 2)
    return seconds / 16, peak_gigabytes(setting.device)


def zero_shot(setting):
    return shotfit.Classifier(
        backbone=setting.folder, classes=setting.classes, device=setting.device, progress=False
    ).fit()


def tuned(name, setting):
    """Without its two tests, DynaPrompt selects every prompt in its buffer."""
    always = DynaPrompt(buffer=1, entropy_test=False, probability_test=False)
    stream = zero_shot(setting).adapt(TPT() if name == "tpt" else always)
    seconds = best_seconds(lambda: stream.predict_proba(setting.paths[:1]), setting.device)
    return seconds, peak_gigabytes(setting.device)
