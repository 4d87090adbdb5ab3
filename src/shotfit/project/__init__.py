"""`Project`: an archive's pictures, labels and checks, with every rule about them.

Torch is imported only once a picture has to be read, so that the app starts at once.
"""

from shotfit.project.advice import Advice
from shotfit.project.checks import Progress
from shotfit.project.colleagues import Answered, Disagreement
from shotfit.project.field import Check, Field
from shotfit.project.findings import Finding, Summary
from shotfit.project.labels import Draft
from shotfit.project.project import Project

__all__ = [
    "Advice",
    "Answered",
    "Check",
    "Disagreement",
    "Draft",
    "Field",
    "Finding",
    "Progress",
    "Project",
    "Summary",
]
