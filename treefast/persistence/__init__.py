"""Saves models as files that contain no code, and that every later release can load."""

from treefast.persistence.files import load, save

__all__ = ["load", "save"]
