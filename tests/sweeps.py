"""Wide sweeps, of which CI has time for a part."""

import pytest


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def sweep(cases, *quick):
    """The cases, all marked as slow but these few."""
    return [case if case in quick else slow(case) for case in cases]
