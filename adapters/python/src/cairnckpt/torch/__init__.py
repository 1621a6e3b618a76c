"""Cairn for PyTorch: a Checkpointer for trainers, load for evaluators, and a reader and a writer for code built on DCP."""

from ._checkpointer import Checkpointer, load
from ._dcp_reader import StorageReader
from ._dcp_writer import StorageWriter
from ._tree import HeldBy, PerRank
from ._workers import outlive_sigterm

__all__ = ["Checkpointer", "HeldBy", "PerRank", "StorageReader", "StorageWriter", "load", "outlive_sigterm"]
