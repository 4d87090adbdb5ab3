"""`Project`: an archive's pictures, labels and checks, with every rule about them.

Torch is imported only once a picture has to be read, so that the app starts at once.
"""

from shotfit.project.field import Check, Field
from shotfit.project.labels import Draft
from shotfit.project.project import Project

__all__ = ["Check", "Draft", "Field", "Project"]
