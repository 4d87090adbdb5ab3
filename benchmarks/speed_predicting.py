"""From files to labels on real SigLIP, without the feature cache.

The sides take turns, round after round, so that a shared machine's slow minutes fall on all alike.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from statistics import median

import numpy as np
import speed_openvino
import speed_sides
import torch
from common import in_own_process, report

from shotfit.datasets.sources import find_images

ROUNDS = 7
_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
# What a processor is held to, and the images of a round. Most laptops have one of the last two.
INSTRUCTIONS = {
    "all": ({}, 24),
    "AVX2 with VNNI": (_AVX2 | {"ONEDNN_MAX_CPU_ISA": "AVX2_VNNI"}, 16),
    "AVX2": (_AVX2 | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, 8),
}


def rates(given, scratch):
    every, device = [*map(str, find_images(given.data / "ucmerced/test"))], given.device
    if device != "cpu":
        sides = {
            "default": ("files", every, device, "auto"),
            "transformers": ("transformers", every, device, "float16"),
        }
        race(sides, scratch, {}, None, instructions=device)
        return
    if has_openvino := find_spec("openvino"):
        in_own_process(speed_openvino.prepare, given.data)
    for instructions, (limits, count) in INSTRUCTIONS.items():
        paths = every[::16][:count]
        sides = {
            "default": ("files", paths, device, "auto"),
            "release": given.against and ("files", paths, device, "auto"),
            "tower": ("tower", paths, device, "auto"),
            "limit": ("limit", paths, device),
            "OpenVINO": has_openvino and ("openvino", paths, device, str(speed_openvino.MODEL)),
        }
        if not limits:
            sides["transformers"] = "transformers", paths[:4], device, "float32"
        race(sides, scratch, limits, given.against, instructions=instructions)


def race(sides, scratch, limits, release, **conditions):
    with ExitStack() as stack:
        workers = {}
        for name, (side, paths, *arguments) in ((n, s) for n, s in sides.items() if s):
            source = {"PYTHONPATH": str(release)} if name == "release" else {}
            task = json.dumps([side, paths, str(scratch / f"{name}.npy"), *arguments])
            workers[name] = stack.enter_context(
                subprocess.Popen(
                    [sys.executable, speed_sides.__file__, task],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | limits | source,
                    text=True,
                )
            )
        # One that cannot start has said why, and the others go on.
        workers = {name: worker for name, worker in workers.items() if worker.stdout.readline()}
        rounds = [{name: turn(worker) for name, worker in workers.items()} for _ in range(ROUNDS)]
    for name in workers:
        each = [round(rates[name], 2) for rates in rounds]
        figures = {"rate": median(each), "rates": each, "cosine": cosine(scratch, name)}
        report(**conditions, side=name, **figures)


def turn(worker):
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def cosine(scratch, name):
    """How near a side's features are to those of transformers, if it has any."""
    if not (scratch / f"{name}.npy").exists():
        return None
    ours, theirs = (torch.tensor(np.load(scratch / f"{n}.npy")) for n in (name, "transformers"))
    return float(torch.cosine_similarity(ours[: len(theirs)], theirs).mean())
