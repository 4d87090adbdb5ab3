"""Wide sweeps, of which CI has time for a part."""

import pytest


def sweep(cases, *quick):
    """The cases, all marked as slow but these few."""
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]
