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


def audits(results):
    yield "Checks", "Unchecked rows assured", "Audits that assure nothing", "False promises"
    for row in results.rows("audits", checks=...):
        yield row["checks"], *(f"{row[key]:.0%}" for key in ("assured", "none_assured", "false"))
    whole = results.row("audits", pictures=...)
    yield (
        f"Each row is the mean of {whole['audits']} audits of {whole['pictures']:,} satellite "
        f"tiles, of which the model has {whole['accuracy']:.0%} right. Their published labels give "
        "the answers."
    )


def copies(results):
    row = results.row("duplicates")
    yield (
        f"We made {row['copies']} copies among {row['images']:,} photographs that no threshold was "
        "chosen on, by resizing, recompressing or simulating a new scan. The search finds "
        f"{sum(row['found'].values())} of them, and lists {len(row['other_pairs'])} other pairs, "
        "which the result file names."
    )
