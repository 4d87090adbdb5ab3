"""The default method. docs/auto.md explains it."""

from shotfit.methods.auto.method import Auto

__all__ = ["Auto"]
