"""The manual's figures as the pages show them. figures.py writes each between its two comments.

Each public function of a file here is one block. It takes the `Results`, and yields a tuple for
each row of a table and a string for each paragraph. None imports shotfit, which is slow to load.
"""

from statistics import mean, stdev

NEW = "eurosat-new", "caltech101"  # the samples that no default of a method was chosen on


def spread(values, digits=1, scale=100):
    """The mean and the standard deviation, of shares in percent unless `scale` says otherwise."""
    values = [scale * value for value in values]
    deviation = f" ± {stdev(values):,.{digits}f}" if len(values) > 1 else ""
    return f"{mean(values):,.{digits}f}{deviation}"


def interval(lead, margin):
    """A difference of shares in points, with the margin of its interval."""
    return f"{100 * lead:+.1f} ± {100 * margin:.1f}".replace("-0.0", "+0.0")


def sample(name):
    return f"`{name}`" + " (new)" * (name in NEW and not name.endswith("-new"))
