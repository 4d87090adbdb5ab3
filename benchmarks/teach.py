"""How quick the app and `shotfit.Project` stay on a large archive.

    python benchmarks/teach.py [--keep FOLDER] [PICTURES[:KEYWORDS] ...]

The files are tiny, and their features are made up, in the shape of the default backbone's. The
command, the backbone and the project are real. A million pictures need 14 GB of disk, and some
minutes to make, so `--keep` leaves each archive for the next run. It is timed with a warm disk.
"""

import argparse
import functools
import hashlib
import io
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
from driving import Driver
from PIL import Image

from shotfit import Project
from shotfit.common.streams import batches
from shotfit.images.identity import picture_hash
from shotfit.project.pictures import File, record, settled_stamp

CLASSES, LABELS, ROUNDS, SCREENFUL = 20, 1000, 7, 12
LOOKING = 1  # second, at each screenful
KINDS = "red old small wooden broken distant wet bright round striped"
THINGS = (
    "boat house tree bridge horse tower market river train garden dog church road beach mill "
    "child field lamp wall flag"
)


def truth(path, keywords):
    """Its class, or about half of the keywords that go with that."""
    number = int(Path(path).stem)
    if not keywords:
        return THINGS.split()[number % CLASSES]
    names = [f"{kind} {thing}" for kind in KINDS.split() for thing in THINGS.split()][:keywords]
    own = names[number % CLASSES :: CLASSES]
    return [*itertools.compress(own, np.random.default_rng(number).random(len(own)) < 0.5)]


@functools.cache
def template():
    Image.linear_gradient("L").resize((8, 8)).save(content := io.BytesIO(), "JPEG")
    return content.getvalue()


def write_file(archive, number):
    """Its path and its digest. Their quantisation tables make the pictures differ, at no cost."""
    path = f"{archive}{os.sep}{number // 5000}{os.sep}{number}.jpg"
    if number % 5000 == 0:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    at = template().index(b"\xff\xdb") + 6
    content = template()[:at] + b"%08d" % number + template()[at + 8 :]
    with open(path, "wb", 0) as file:  # noqa: PTH123
        file.write(content)
    return path, hashlib.sha256(content).digest()


def make(archive, pictures, keywords):
    """A project that has read every picture. Each class is a cloud, and the clouds overlap."""
    first, _ = write_file(archive, 0)
    with Project(folders=archive) as project:
        _, matrix = project.library.open()
        random = np.random.default_rng(0)
        centres, noise = (
            random.standard_normal((count, matrix.layout.length), np.float32)
            for count in (CLASSES, 20_000)
        )
        noise *= 4
        for numbers in batches(range(pictures), 20_000):
            digests = dict(write_file(archive, number) for number in numbers)
            rows = noise[: len(numbers)] + noise[random.permutation(len(noise))[: len(numbers)]]
            rows += centres[np.array(numbers) % CLASSES]
            matrix.add(dict(zip(digests.values(), rows, strict=True)))
            files = {p: File("", settled_stamp(p), d, picture_hash(p)) for p, d in digests.items()}
            record(project.database, files)
        field = project.field("label", bool(keywords))
        known = [Path(first).with_stem(str(number)) for number in range(LABELS)]
        field.label({path: truth(path, keywords) for path in known})
        field.advice()  # which scores every picture, as a sitting does


def used(process):
    return sum(process.cpu_times()[:2])


def timed(process, work):
    """The seconds on the clock, and those of the process, which other programs hardly change."""
    start, before = time.perf_counter(), used(process)
    work()
    return time.perf_counter() - start, used(process) - before


def usual(name, timings):
    clock, own = zip(*timings, strict=True)
    middle = {f"{name}_s": statistics.median(clock), f"{name}_cpu_s": statistics.median(own)}
    return middle | {f"{name}_worst_s": max(clock)}


@contextmanager
def running(*arguments):
    """Python in a process of its own, and its figures, to which its peak memory is added."""
    with psutil.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        figures, has_ended = {"peak_gb": 0}, threading.Event()

        def watch():
            while not has_ended.wait(0.2):
                figures["peak_gb"] = max(figures["peak_gb"], process.memory_info().rss / 1e9)

        (watcher := threading.Thread(target=watch)).start()
        try:
            yield process, figures
        finally:
            has_ended.set()
            watcher.join()
            process.terminate()


def in_the_app(archive, keywords):
    """A screenful counts once its pictures have arrived. New guesses include saving the labels."""

    def screenful():
        if cards:
            app.decide("label", labels={own["id"]: truth(own["path"], keywords) for own in cards})
        cards[:] = app.call("questions", count=SCREENFUL)
        for card in cards:
            assert card["guesses"]
            urlopen(f"{app.address}pictures/{card['id']}").close()

    def note(name):
        figures[f"{name}_s"] = time.perf_counter() - start
        figures[f"{name}_cpu_s"] = used(process)

    start, cards, waits = time.perf_counter(), [], []
    with running("-m", "shotfit", "teach", archive, "--no-browser") as (process, figures):
        app = Driver(process.stdout.readline().strip())
        app.until(lambda now: now["is_usable"])
        screenful()
        note("opening")
        app.until(lambda now: not now["is_reading"], every=1)
        note("files_checked")
        screenful()
        app.at_rest(every=1)
        for _ in range(ROUNDS):
            waits.append(timed(process, screenful))
            time.sleep(LOOKING)
        figures |= usual("new_guesses", waits)
        figures |= usual("search", [timed(process, lambda: app.call("browse", words="a river"))])
        for _ in range(ROUNDS + 1):
            app.decide("undo")
    return figures


def in_a_script(archive, keywords):
    start = time.perf_counter()
    with running(__file__, "--script", archive, f"0:{keywords}") as (process, figures):
        process.stdout.readline()
        figures["opening_s"] = time.perf_counter() - start
        figures["opening_cpu_s"] = used(process)
        figures |= usual(
            "new_guesses", [timed(process, process.stdout.readline) for _ in range(ROUNDS)]
        )
        figures |= usual("rows", [timed(process, process.stdout.readline)])
        process.stdout.readline()
    return figures


def script(archive, keywords):
    """What `in_a_script` runs, which prints a line after each part."""
    with Project(folders=archive) as project:
        rows = (field := project.field()).suggest(SCREENFUL)
        print(flush=True)
        for _ in range(ROUNDS):
            field.label({row.path: truth(row.path, keywords) for row in rows})
            rows = field.suggest(SCREENFUL)
            print(flush=True)
        print(len(field.rows()), flush=True)
        for _ in range(ROUNDS):
            project.undo()
    print(flush=True)
    time.sleep(60)  # until it is stopped, so that its memory can be read


def main(sizes, folder, ways):
    from common import in_own_process, report

    os.environ["SHOTFIT_CACHE"] = str(folder / "cache")
    for pictures, keywords in sizes:
        archive = folder / f"archive-{pictures}-{keywords}"
        if not (made := archive.with_suffix(".made")).exists():
            in_own_process(make, archive, pictures, keywords)
            made.touch()
        for way in ways:
            figures = {"app": in_the_app, "script": in_a_script}[way](archive, keywords)
            report(way=way, pictures=pictures, keywords=keywords, labels=LABELS, **figures)


def size(text):
    pictures, _, keywords = text.partition(":")
    return int(pictures), int(keywords or 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sizes", nargs="*", type=size, default=[(10**5, 0), (10**5, 200), (10**6, 0)]
    )
    parser.add_argument("--keep", type=Path, help="a folder for the archives")
    parser.add_argument("--ways", nargs="*", choices=["app", "script"], default=["app", "script"])
    parser.add_argument("--script", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.script:
        script(given.script, given.sizes[0][1])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(given.sizes, (given.keep or Path(scratch)).resolve(), given.ways)
