"""What the benchmark scripts share."""

import json
import math
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch


def peak_gigabytes(device="cpu"):
    """The most memory that this process has held. Linux counts in kB, macOS in bytes."""
    if device == "cuda":
        return torch.cuda.max_memory_allocated() / 1e9
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e6)


def best_seconds(work, device="cpu", rounds=3):
    """The least of a few timings, which sets warm-up and other programs aside."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        torch.zeros(1, device=device).item()  # waits for a GPU
        times.append(time.perf_counter() - start)
    return min(times)


def report(**figures):
    """Prints one row of a result."""
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4))
    print(json.dumps(rounded), flush=True)


def lead(right, other):
    """How much more often one way is right than another, and the margin of its 95% interval.

    Each is (runs, images), on the same images. The margin allows for the luck of both.
    """
    from scipy.stats import sem, t

    gaps = right.astype(float) - other
    margins = (
        t.ppf(0.975, len(own) - 1) * sem(own) if len(own) > 1 else 0
        for own in (gaps.mean(0), gaps.mean(1))
    )
    return float(gaps.mean()), math.hypot(*margins)


def default_encoder():
    """Reads pictures through the feature cache, as a project does."""
    from shotfit.backbones import load_backbone
    from shotfit.common.defaults import BACKBONE
    from shotfit.features.cache import FeatureCache
    from shotfit.features.encoder import Encoder
    from shotfit.features.encoding import Encoding

    (backbone := load_backbone(BACKBONE, device="cpu")).keep_each_text()
    return Encoder(backbone, FeatureCache(), Encoding.of(backbone).usual_taps)


def random_clip():
    """A folder with CLIP ViT-B/16's shapes and random weights, made once.

    Token counts decide the text tower's cost, so it has CLIP's real vocabulary, from open_clip.
    """
    folder = Path(tempfile.gettempdir(), "shotfit-random-clip")
    if not (folder / "preprocessor_config.json").is_file():
        import open_clip
        import transformers

        theirs = open_clip.SimpleTokenizer()
        names = {"<start_of_text>": "<|startoftext|>", "<end_of_text>": "<|endoftext|>"}
        vocab = {names.get(piece, piece): number for piece, number in theirs.encoder.items()}
        transformers.CLIPTokenizer(vocab, list(theirs.bpe_ranks)).save_pretrained(folder)
        config = transformers.CLIPConfig(
            vision_config={"patch_size": 16}, logit_scale_init_value=4.6
        )
        transformers.CLIPModel(config).save_pretrained(folder)
        transformers.CLIPImageProcessorPil().save_pretrained(folder)
    return folder


def imagenet_classes(path, count):
    """Descriptions by label, from lines of `<wnid> <name>`."""
    return dict(line.split(" ", 1) for line in Path(path).read_text("utf-8").splitlines()[:count])


def in_own_process(function, *arguments):
    """So that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
