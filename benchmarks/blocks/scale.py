"""The waits on a large archive, from teach.py."""

WAYS = {"app": "The app", "script": "A script"}


def _seconds(row, name):
    return f"{row[f'{name}_s']:.1f} ({row[f'{name}_cpu_s']:.1f})"


def waits(results):
    yield "Pictures", "In", "First screenful", "New guesses", "Peak memory"
    rows = [*results.rows("teach"), *results.rows("teach-million")]
    for row in rows:
        yield (
            f"{row['pictures']:,}" + f", {row['keywords']} keywords" * bool(row["keywords"]),
            WAYS[row["way"]],
            _seconds(row, "opening"),
            _seconds(row, "new_guesses"),
            f"{row['peak_gb']:.1f} GB",
        )
    threads = results["teach"]["threads"]
    load = "one thread of a busy machine" if threads == 1 else f"{threads} threads"
    yield (
        f"Seconds on the clock (and of the processor), on {load}, with made-up features and "
        f"{rows[0]['labels']:,} labels. The first screenful counts from the program's start. "
        "New guesses are the median wait for the next."
    )
