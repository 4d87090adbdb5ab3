"""How right the methods and the adaptations are, on the default backbone."""

from statistics import mean

from blocks import interval, sample, spread

SHOTS = 1, 4, 16
RIVALS = "zeroshot", "probe", "gda", "tip"


def auto(results):
    yield "Sample", "Names alone", "Method", "1 image a class", "4", "16"
    for names in results.rows("accuracy", method="zeroshot", shots=1):
        first = sample(names["set"]), spread(names["accuracy"][:1])
        for method in "auto", "probe":
            rows = results.rows("accuracy", set=names["set"], method=method)
            cells = {row["shots"]: spread(row["accuracy"]) for row in rows}
            yield *first, f"`{method}`", *(cells.get(shots, "") for shots in SHOTS)
            first = "", ""
    yield (
        "This is accuracy in percent, with the standard deviation over five draws of the training "
        "images where a sample has more than are drawn. The defaults were chosen on the samples "
        "that are not marked new. `pacs` learns from photographs, and is tested on cartoons."
    )
    rows = results.rows("accuracy", method="auto")
    gaps = [100 * (row["confidence"] - mean(row["accuracy"])) for row in rows]
    gains = " and ".join(
        f"{interval(*row['unlabelled_lead'])} on `{row['set']}`"
        for row in results.rows("accuracy", unlabelled_lead=...)
    )
    yield (
        f"In these cells, `auto`'s mean confidence is between {-min(gaps):.0f} points under its "
        f"accuracy and {max(gaps):.0f} over. At one image a class, giving half of the test images "
        f"as unlabelled ones changes the accuracy on the other half by {gains} (95% intervals)."
    )


def methods(results):
    yield "`auto`'s lead over", *(f"`{method}`" for method in RIVALS)
    for row in results.rows("accuracy", method="auto", shots=4):
        rivals = (results.row("accuracy", set=row["set"], shots=4, method=own) for own in RIVALS)
        yield sample(row["set"]), *(interval(*rival["auto_lead"]) for rival in rivals)
    yield (
        "Each lead is in points of accuracy, on SigLIP at four images a class, with its 95% "
        "interval on the same images. A lead that is smaller than its margin may be luck. The "
        "defaults were chosen on the samples that are not marked new."
    )


def keywords(results):
    ways = {
        "names": "The names alone",
        "50 suggested": "50 suggested pictures",
        "200 suggested": "200 suggested pictures",
        "200 random": "200 random pictures",
        "200 random, probe": "The same, by a logistic regression",
    }
    sets = results.rows("keywords", way="names")
    yield "Taught with", *(f"{sample(row['set'])}, {row['keywords']} keywords" for row in sets)
    for way, title in ways.items():
        yield title, *(spread(row["macro_f1"], 0) for row in results.rows("keywords", way=way))
    yield (
        "Each cell is the mean F1 of the keywords in percent, which falls with every wrong or "
        "missing one, and its standard deviation over five runs. A run learns from two thirds of "
        "a sample, and is scored on the rest. The defaults were chosen on the samples that are "
        "not marked new. The keywords of `caltech101` are model-labelled, by class."
    )


def adaptations(results):
    yield "Gain over the names alone", "`tda`", "`stata`"
    for row in results.rows("adaptations"):
        yield sample(row["set"]), interval(*row["tda"]), interval(*row["stata"])
    yield (
        "Each gain is in points of accuracy on SigLIP, with its 95% interval on the same images. "
        "`tda` ran in five random orders. A gain that is smaller than its margin may be luck. No "
        "default was chosen on the samples marked new."
    )


def suggesting(results):
    yield "Pictures to label", "1 label a class", "2", "4"
    for way in "suggested", "random":
        rows = (results.row("suggesting", way=way, labels_a_class=count) for count in (1, 2, 4))
        yield way.capitalize(), *(spread(row["accuracy"], 0) for row in rows)
    yield (
        "This is the percentage of other pictures that the model then gets right, with its "
        "standard deviation over five runs. They are satellite tiles of ten classes, which no "
        "default was chosen on."
    )
