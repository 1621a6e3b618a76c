"""Cairn's checkpoints, from Python.

This module reads them, and needs only NumPy. A trainer uses cairnckpt.torch.Checkpointer.
"""

from . import errors
from ._reader import Run, Snapshot, open
from ._records import Checkpoint, Due, Entry, Restored, Stats
from ._settings import Best, Keep, Peers, Schedule, Transfer
from .errors import CairnError

__all__ = [
    "Best",
    "CairnError",
    "Checkpoint",
    "Due",
    "Entry",
    "Keep",
    "Peers",
    "Restored",
    "Run",
    "Schedule",
    "Snapshot",
    "Stats",
    "Transfer",
    "errors",
    "open",
]
