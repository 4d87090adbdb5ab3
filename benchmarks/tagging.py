"""How tagging and sorting grow with the files in one folder, and with the size of a sidecar.

python benchmarks/tagging.py 10000 100000
"""

import argparse
import resource
import tempfile
import time
import warnings
from pathlib import Path

from PIL import Image

from shotfit.archive.sorting import sort_images
from shotfit.archive.tagging import read_keywords, tag_sidecars, xmp
from shotfit.predictions.rows import Row


def timed(title, work, *arguments):
    start = time.process_time()
    result = work(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000  # on Linux
    print(f"{title}: {time.process_time() - start:.1f} CPU s, peak {peak} MB", flush=True)
    return result


def one_folder(top, files):
    """Half of the files are pictures, and half their sidecars. One label in ten is corrected."""
    (top / "archive").mkdir()
    paths = [str(top / "archive" / f"{n}.jpg") for n in range(files // 2)]
    for n, path in enumerate(paths):
        Image.new("RGB", (8, 8), tuple(4 * (n >> shift & 63) for shift in (0, 6, 12))).save(path)
    rows = [Row(path, f"class {n % 5}", 1, "ok") for n, path in enumerate(paths)]
    later = [row if n % 10 else Row(row.path, "class 1", 1, "known") for n, row in enumerate(rows)]
    timed(f"{files:,} files, tag", tag_sidecars, rows)
    timed(f"{files:,} files, read keywords", read_keywords, paths)
    timed(f"{files:,} files, sort", sort_images, rows, top / "sorted")
    print(dict(timed(f"{files:,} files, sort again", sort_images, later, top / "sorted").pictures))


def one_sidecar(top, megabytes):
    """With a long history of documents, which is what makes real ones large."""
    Image.new("RGB", (8, 8)).save(picture := top / "a.jpg")
    ancestors = xmp.array("Bag", (f"xmp.did:{n:032}" for n in range(megabytes * 10**6 // 57)))
    content = xmp.Packet(xmp.EMPTY).adding({"photoshop:DocumentAncestors": ancestors}, {})
    (top / "a.jpg.xmp").write_bytes(content)
    with warnings.catch_warnings(action="ignore"):
        done = timed(f"{megabytes} MB sidecar", tag_sidecars, [Row(str(picture), "cat", 1, "ok")])
    print(*done.failed.values() or ["tagged"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=int, nargs="*")
    parser.add_argument("--megabytes", type=int, nargs="*", default=[3, 30, 50])
    given = parser.parse_args()
    for measure, sizes in (one_folder, given.files), (one_sidecar, given.megabytes):
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder), size)
