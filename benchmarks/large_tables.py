"""How the readers of tables grow, and how quickly they refuse what is past their limits.

    python benchmarks/large_tables.py [ROWS]

Each case is read at a tenth of ROWS and at ROWS (a million by default), in a process of its own
that may take 4 GB and four minutes. It needs Linux or macOS, and no model.
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
import zipfile
from pathlib import Path

import openpyxl

from shotfit.common.errors import ShotfitError
from shotfit.datasets.classes import read_classes
from shotfit.datasets.preview import preview_table
from shotfit.datasets.sources import read_dataset

MEMORY, SECONDS = 4 * 2**30, 240
PICTURES = 1_000  # which the rows name over and over
SHEET = "xl/worksheets/sheet1.xml"


def records(count):
    yield "image", "label"
    yield from ((f"pictures/{n % PICTURES}.jpg", f"剪纸 {n % 10}") for n in range(count))


def csv(folder, count, encoding="utf-8"):
    (folder / "t.csv").write_text("".join(f"{a},{b}\n" for a, b in records(count)), encoding)
    return folder / "t.csv"


def class_list(folder, count):
    (folder / "t.txt").write_text("".join(f"剪纸 {n}\n" for n in range(count)), "gbk")
    return folder / "t.txt"


def xlsx(folder, count, last_cell="", last_row="", merged=""):
    """The sheet is written by hand, since openpyxl would make an object of every merged cell."""
    cell = '<c t="inlineStr"><is><t>{}</t></is></c>'
    rows = "".join(f"<row>{''.join(map(cell.format, r))}{last_cell}</row>" for r in records(count))
    merged = merged and f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>'
    sheet = (
        '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
        f'<dimension ref="A1"/><sheetData>{rows}{last_row}</sheetData>{merged}</worksheet>'
    )
    openpyxl.Workbook().save(folder / "empty.xlsx")
    with (
        zipfile.ZipFile(folder / "empty.xlsx") as old,
        zipfile.ZipFile(folder / "t.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, sheet if name == SHEET else old.read(name))
    return folder / "t.xlsx"


def ods(folder, count):
    """One cell that is repeated in every column of these rows."""
    names = "".join(
        f' xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("table", "text")
    )
    with zipfile.ZipFile(folder / "t.ods", "w") as file:
        file.writestr(
            "content.xml",
            f'<table:table{names}><table:table-row table:number-rows-repeated="{count}">'
            '<table:table-cell table:number-columns-repeated="16384"><text:p>x</text:p>'
            "</table:table-cell></table:table-row></table:table>",
        )
    return folder / "t.ods"


READERS = {
    "fit": lambda path: len(read_dataset(path, "train")),
    "preview": lambda path: preview_table(path, folders=[path.parent / "pictures"]).matched,
    "classes": lambda path: len(read_classes(path)),
}
LAST = '<c r="XFD1048576"><v>1</v></c>'
CASES = {
    "CSV": ("fit", csv),
    "CSV in GBK, previewed": ("preview", lambda folder, n: csv(folder, n, "gbk")),
    "class list of 1/10, in GBK": ("classes", lambda folder, n: class_list(folder, n // 10)),
    "xlsx": ("fit", xlsx),
    "xlsx of 1/100, last cell": (
        "fit",
        lambda folder, n: xlsx(folder, n // 100, last_row=f'<row r="1048576">{LAST}</row>'),
    ),
    "xlsx of 1/100, all merged": ("fit", lambda f, n: xlsx(f, n // 100, merged="B2:XFD1048576")),
    "xlsx of 1/10, last column": ("fit", lambda f, n: xlsx(f, n // 10, last_cell=LAST)),
    "ods, every cell": ("fit", ods),
}


def measure(reader, path):
    warnings.simplefilter("ignore")
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    start = time.process_time()
    try:
        result = f"read {READERS[reader](path):,}"
    except ShotfitError as error:
        result = f"refused: {str(error).partition(': ')[2]}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 2 ** (10 if sys.platform == "linux" else 20)
    print(f"{time.process_time() - start:6.1f} s {megabytes:6.0f} MB  {result}")


def main(rows=1_000_000):
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "pictures").mkdir()
        for number in range(PICTURES):
            Path(name, "pictures", f"{number}.jpg").touch()
        for case, (reader, write) in CASES.items():
            for count in (rows // 10, rows):
                print(f"{case:27}{count:10,}", end="", flush=True)
                command = [sys.executable, __file__, reader, write(Path(name), count)]
                subprocess.run(command, timeout=SECONDS, check=True)


if __name__ == "__main__":
    if sys.argv[2:]:
        measure(sys.argv[1], Path(sys.argv[2]))
    else:
        main(*map(int, sys.argv[1:]))
