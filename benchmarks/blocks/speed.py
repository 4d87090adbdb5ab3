"""docs/speed.md, and the README's lines on speed."""

from blocks import interval


def _costs(results, name):
    yield "Images", "Zero-shot", "Change", "`auto`", "Change"
    for source in dict.fromkeys(row["set"] for row in results.rows(name)):
        rows = [results.row(name, set=source, method=method) for method in ("zeroshot", "auto")]
        cells = []
        for row in rows:
            cells += [" → ".join(f"{100 * x:.1f}" for x in row["accuracy"].values())]
            cells += [interval(*row["lead"])]
        yield f"`{source.removeprefix('data/').split('/')[0]}`, {rows[0]['images']:,}", *cells


def merging(results):
    yield from _costs(results, "merging")


def clip(results):
    yield from _costs(results, "clip_int8")
