"""What the benchmark scripts share."""

import json
import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch


def peak_gigabytes():
    """The most memory that this process has held. Linux counts in kB, macOS in bytes."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e6)


def hardware():
    name = torch.cpu.get_capabilities()["cpu_name"]
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def report(**figures):
    rounded = {k: round(v, 4) if isinstance(v, float) else v for k, v in figures.items()}
    print(json.dumps(rounded), flush=True)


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


def noise(count, seed=0):
    return list(
        np.random.default_rng(seed).integers(256, size=(count, 224, 224, 3), dtype=np.uint8)
    )


def in_own_process(function, *arguments):
    """So that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
