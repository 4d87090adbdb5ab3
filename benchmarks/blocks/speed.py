"""docs/speed.md, and the README's lines on speed."""

from statistics import median

from blocks import interval

_TIMES = "\N{MULTIPLICATION SIGN}"
_HELD = {"all": "AMX", "AVX2 with VNNI": "AVX2 with VNNI", "AVX2": "AVX2 alone"}
_PATHS = {
    "coop": "A step of CoOp",
    "cocoop": "A step of CoCoOp",
    "maple": "A step of MaPLe",
    "promptsrc": "A step of PromptSRC",
    "cocoop prediction": "An image by CoCoOp",
    "tpt": "An image by TPT",
    "dynaprompt": "An image by DynaPrompt, with one prompt",
}


def _side(results, side, instructions="all"):
    return results.row("speed", side=side, instructions=instructions)


def _ratio(results, ours, theirs, instructions="all"):
    """The median over the rounds, in each of which both sides met the same machine."""
    rates = (_side(results, side, instructions)["rates"] for side in (ours, theirs))
    return median(first / second for first, second in zip(*rates, strict=True))


def rates(results):
    def each(cell):
        return (cell(instructions) for instructions in _HELD)

    def rate(side):
        return each(lambda held: f"{_side(results, side, held)['rate']:.1f}")

    def beside(side):
        return each(lambda held: f"{_ratio(results, 'default', side, held):.2f}{_TIMES}")

    yield "Pictures a second, on two cores", *_HELD.values()
    yield "**shotfit, from files to labels**", *rate("default")
    yield "shotfit 0.2", *rate("release")
    yield "OpenVINO's calibrated int8, from files to features", *rate("OpenVINO")
    yield "The most that int8 allows the unmerged model: bare matrix products", *rate("limit")
    yield "shotfit beside 0.2", *beside("release")
    yield "Beside OpenVINO", *beside("OpenVINO")
    shares = each(lambda held: f"{_ratio(results, 'tower', 'limit', held):.0%}")
    yield "Our tower beside the bare products", *shares
    ours, theirs = (_side(results, side)["cosine"] for side in ("tower", "OpenVINO"))
    yield (
        f"With AMX, transformers reads {_side(results, 'transformers')['rate']:.1f} a second in "
        f"fp32, its default. The cosine to its features, where 1 is the same, is {ours:.3f} for "
        f"shotfit and {theirs:.3f} for OpenVINO."
    )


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


def _seconds(row):
    return f"{row['seconds']:.2f} s, **{row['ratio']:.0f}{_TIMES}**"


def training(results):
    yield "Time for", "Batch", "Baseline", "`paper`", "`fast`"
    for path, title in _PATHS.items():
        *fast, paper = results.rows("training", path=path)
        baseline = f"{paper['baseline_seconds']:.1f} s"
        yield title, paper.get("batch", ""), baseline, _seconds(paper), "".join(map(_seconds, fast))


def headline(results):
    rate, steps = _side(results, "default", "AVX2 with VNNI")["rate"], _steps(results)
    yield (
        f"On two cores with a laptop's instructions, shotfit reads {rate:.0f} pictures a second, "
        f"or 100,000 in {100_000 / rate / 3600:.1f} hours, and keeps what it read. A training step "
        f"of CoOp, CoCoOp, MaPLe or PromptSRC by the authors' recipe is {min(steps):.0f} to "
        f"{max(steps):.0f} times as fast as in stock transformers."
    )


def _steps(results):
    return [row["ratio"] for row in results.rows("training", recipe="paper")]
