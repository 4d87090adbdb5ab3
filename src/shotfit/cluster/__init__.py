"""Spreading work over a Ray cluster. Ray is imported only on connecting."""

from shotfit.cluster.connection import connect
from shotfit.cluster.tasks import Cluster

__all__ = ["Cluster", "connect"]
