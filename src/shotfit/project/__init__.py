"""`Project`: an archive's pictures, labels and checks, with every rule about them.

Torch is imported only once a picture has to be read, so that the app starts at once.
"""

from shotfit.project.advice import Advice
from shotfit.project.answering import Check
from shotfit.project.colleagues import Answered, Disagreement
from shotfit.project.definitions import ProjectDraft
from shotfit.project.drafts import Draft
from shotfit.project.field import Field
from shotfit.project.findings import Finding, Summary
from shotfit.project.guesses import Counts, Look
from shotfit.project.head_start import Taken
from shotfit.project.notices import Notice
from shotfit.project.project import Project
from shotfit.project.samples import Progress

__all__ = [
    "Advice",
    "Answered",
    "Check",
    "Counts",
    "Disagreement",
    "Draft",
    "Field",
    "Finding",
    "Look",
    "Notice",
    "Progress",
    "Project",
    "ProjectDraft",
    "Summary",
    "Taken",
]
