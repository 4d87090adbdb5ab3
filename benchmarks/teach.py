"""How quick the teach app stays on a large archive.

    python benchmarks/teach.py [PICTURES [LABELS]]

The files are small, and their features are made up, in the shape of the default backbone's. The
command, the backbone, the project file and the browser are real. Then 600 more files are really
encoded, to time decisions meanwhile. It needs 3 GB of temporary disk, and Chromium on PATH.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import torch
from common import hardware, in_own_process, report
from driving import Driver
from PIL import Image
from playwright.sync_api import sync_playwright

from shotfit.backbones import load_backbone
from shotfit.common.defaults import BACKBONE
from shotfit.common.streams import batches
from shotfit.features.cache import FeatureCache, key_of
from shotfit.features.encoding import Encoding
from shotfit.images.decoding import content_digest

CLASSES, ROUNDS = 20, 6

SCROLL = """async () => {
  const scroller = document.querySelector(".scroller"), gaps = [];
  for (let last = await new Promise(requestAnimationFrame); gaps.length < 600; ) {
    scroller.scrollTop += 30;
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""


def truth(path):
    return Path(path).parent.name


def write_files(archive, numbers):
    for number in numbers:
        (folder := archive / f"class {number % CLASSES}").mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(number).integers(0, 256, (16, 16, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.jpg")


def fill_cache(archive):
    """Each class is a cloud of features, and the clouds overlap."""
    backbone = load_backbone(BACKBONE)
    encoding, write = Encoding.of(backbone), FeatureCache().writer()
    parts = encoding.parts("plain", encoding.usual_taps)
    widths = [backbone.width] + [backbone.image_width] * len(encoding.usual_taps)
    draw = torch.Generator().manual_seed(0)
    centres = torch.randn(CLASSES, sum(widths), generator=draw)
    for paths in batches(archive.glob("*/*"), 1000):
        entries = {}
        for path in paths:
            row = centres[int(path.stem) % CLASSES] + 6 * torch.randn(sum(widths), generator=draw)
            digest = content_digest(path)
            for part, values in zip(parts, row.split(widths), strict=True):
                entries[key_of(digest, part)] = values.numpy().tobytes()
        write(entries)


@contextmanager
def running(archive, peaks):
    """The command, in a process of its own, whose memory is noted in `peaks` as it runs."""
    command = [sys.executable, "-m", "shotfit", "teach", archive, "--no-browser"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:

        def watch():
            while not has_ended.wait(0.5):
                # Unlike the resident size, this counts a file once however often it is mapped.
                peaks.append(process.memory_full_info().pss / 1e9)

        has_ended = threading.Event()
        (watcher := threading.Thread(target=watch)).start()
        try:
            yield Driver(process.stdout.readline().strip())
        finally:
            has_ended.set()
            watcher.join()
            process.terminate()


def timed(work, *arguments, **named):
    start = time.perf_counter()
    return work(*arguments, **named), time.perf_counter() - start


def label_a_screenful(app, cards):
    """One at a time, at a quick person's pace. Gives the seconds until each was acknowledged."""
    waits = []
    for card in cards:
        time.sleep(0.4)
        waits.append(timed(app.decide, "label", labels={card["id"]: truth(card["path"])})[1])
    return waits


def spread(name, values):
    return {f"{name}_median": statistics.median(values), f"{name}_worst": max(values)}


def frame_milliseconds(address):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(f"{address}#browse")
        page.wait_for_selector(".card")
        gaps = page.evaluate(SCROLL)
    return {"frame_ms_median": statistics.median(gaps), "frame_ms_95th": np.quantile(gaps, 0.95)}


def label_some(app, pictures, labels):
    app.at_rest()
    starts = range(0, pictures, pictures * 50 // labels)
    some = [id for start in starts for id in app.call("browse", start=start)["pictures"][:50]]
    cards = app.call("show", pictures=some)
    app.decide("label", labels={card["id"]: truth(card["path"]) for card in cards})


def measure(archive, pictures):
    start = time.perf_counter()
    with running(archive, peaks := []) as app:
        address = time.perf_counter() - start
        now = app.until(lambda now: now["is_usable"])
        report(address_s=address, reopening_s=time.perf_counter() - start)
        counts = now["fields"][0]["counts"]
        report(hardware=hardware(), pictures=counts["total"], labels=counts["mine"])
        decisions, suggestions = [], []
        for _ in range(ROUNDS):
            cards, seconds = timed(app.call, "questions")
            suggestions.append(seconds)
            decisions += label_a_screenful(app, cards)
        report(**spread("decision_s", decisions), **spread("suggestions_s", suggestions[1:]))
        app.at_rest()
        report(search_s=timed(app.call, "browse", words="a river")[1], peak_gb=max(peaks))
        report(**frame_milliseconds(app.address))

        cards = app.call("questions", count=24)
        write_files(archive, range(pictures, pictures + 600))
        app.call("look_again")
        app.until(lambda now: now["progress"]["seconds_left"])
        waits = label_a_screenful(app, cards)
        assert app.call("overview")["is_reading"], "Encoding ended too soon to be measured."
        report(**spread("decision_while_encoding_s", waits), peak_gb=max(peaks))


def main(pictures=100_000, labels=1000):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SHOTFIT_CACHE"] = folder
        write_files(archive := Path(folder).resolve() / "archive", range(pictures))
        in_own_process(fill_cache, archive)
        with running(archive, []) as app:
            label_some(app, pictures, labels)
        measure(archive, pictures)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
