"""What the benchmark scripts share."""

import json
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


def hardware(device="cpu"):
    name = torch.cpu.get_capabilities()["cpu_name"]
    name += f", {torch.cuda.get_device_name()}" if device == "cuda" else ""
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


def in_own_process(function, *arguments):
    """So that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
