"""Time and peak memory of `shotfit predict` as an archive grows, on the tests' tiny backbone."""

import argparse
import contextlib
import io
import os
import sys
import tempfile
import time
from pathlib import Path

from common import hardware, in_own_process, peak_gigabytes, report

sys.path.append(str(Path(__file__).parents[1] / "tests"))

FILES_A_FOLDER = 1000


def prepare(folder, folders):
    """Every file differs, so that the cache is written but never spares any work."""
    import tiny

    import shotfit

    classifier = shotfit.Classifier(backbone=tiny.write_clip(folder / "clip"), cache=False)
    classifier.fit(*tiny.pictures(shots=4)).save(folder / "model")
    colours = list(tiny.COLOURS.values())
    for number in range(folders * FILES_A_FOLDER):
        (box := folder / f"box{number // FILES_A_FOLDER}").mkdir(exist_ok=True)
        tiny.picture(colours[number % len(colours)], number).save(box / f"{number}.jpg")


def predict(folder, folders, flags):
    from shotfit.cli import app

    output = folder / f"rows{folders}.csv"
    os.environ["SHOTFIT_CACHE"] = str(folder / f"cache{folders}")
    boxes = [folder / f"box{number}" for number in range(folders)]
    command = ["predict", folder / "model", *boxes, "-o", output, *flags]
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        app(list(map(str, command)), standalone_mode=False)
    seconds, peak = time.perf_counter() - start, peak_gigabytes()
    rows = output.read_bytes().count(b"\n") - 1
    report(rows=rows, flags=flags, seconds=seconds, peak_gigabytes=peak)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("thousands", nargs="*", type=int, default=[1, 10, 100], help="of files")
    sizes = parser.parse_args().thousands
    report(hardware=hardware())
    with tempfile.TemporaryDirectory() as scratch:
        in_own_process(prepare, Path(scratch), max(sizes))
        for size in sizes:
            for flags in [], ["--resume"]:
                in_own_process(predict, Path(scratch), size, flags)
