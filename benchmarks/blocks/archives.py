"""What it takes to finish an archive, and how sound the promises are."""

ARCHIVES = {
    "eurosat-new": "Satellite tiles (new)",
    "caltech101": "Objects",
    "ucmerced": "Aerial photographs",
    "leaves": "Coffee leaves",
}


def decisions(results):
    yield "Archive", "Pictures", "Decisions, in each of three runs", "Assured labels that are right"
    for name, title in ARCHIVES.items():
        first, *_ = runs = results.rows("decisions", archive=name)
        counts = ", ".join(map(str, sorted(run["decisions"] for run in runs)))
        right = sum(run["right"] for run in runs) / sum(run["assured"] for run in runs)
        yield (
            f"{title}, {first['classes']} classes",
            f"{first['pictures']:,}",
            counts,
            f"{right:.1%}",
        )
    runs = results.rows("decisions")
    yield (
        "Published labels stand in for an owner who starts with no labels or names, and follows "
        "the advice until every picture is labelled, or assured at 95%. In "
        f"{sum(not run['assured'] for run in runs)} of these {len(runs)} runs the checks assured "
        "nothing, so every picture was labelled by hand. No default was chosen on the pictures "
        "marked new."
    )


def false_promises(results):
    rows = results.rows("false_promises", model=...)
    worst = max(row[owner] for row in rows for owner in ("tries_again", "also_settles"))
    keywords = max(row["one_try"] for row in results.rows("false_promises", one_try=...))
    yield (
        f"We simulated {rows[0]['sittings']:,} owners for each of {len(rows)} models that miss the "
        f"target, who try up to {rows[0]['tries']} times until a check passes. With the worst "
        f"model, {worst:.1%} of them end with a false promise. For keywords, at most "
        f"{keywords:.1%} of first tries do."
    )
