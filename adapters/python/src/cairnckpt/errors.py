"""The exceptions. One that has several causes is an instance of the class of each."""

import functools
from typing import Any


class CairnError(Exception):
    """Any failure of Cairn's. One that has no class of its own, such as a bad setting, is just this."""


class AbandonedError(CairnError):
    """A save will never commit, though later ones may."""


class ArchivedError(CairnError):
    """A checkpoint needs `cairn rehydrate` before it is read."""


class BusyError(CairnError):
    """The call would stop a job that is alive, or cannot be shown to be dead."""


class ClosedError(CairnError):
    """The job or the snapshot has been closed."""


class CorruptError(CairnError):
    """Stored bytes are missing, or are not what was saved."""


class DeniedError(CairnError):
    """The credentials or the permissions do not allow the call."""


class FencedError(CairnError):
    """A later launch or a command has taken over the run. This job can commit nothing more, and should exit."""


class ForkedError(CairnError):
    """This process was forked from one that had used Cairn."""


class GoneError(CairnError):
    """A checkpoint was pruned while it was being read."""


class InvalidStateError(CairnError):
    """A state holds something that cannot be saved or loaded."""


class LostCatalogError(CairnError):
    """The run's catalog needs `cairn repair`."""


class MismatchError(CairnError):
    """A state asks for a name, a shape or a type that the checkpoint does not have, or leaves out one that it has."""


class NewerFormatError(CairnError):
    """The run needs a newer version of Cairn."""


class NoSpaceError(CairnError):
    """A disk is full. No checkpoint was harmed."""


class NotFoundError(CairnError):
    """The run has no such checkpoint."""


class NotRestoredError(CairnError):
    """The run has checkpoints, and the job has called neither restore nor start_over."""


class OtherRunError(CairnError):
    """The store's run has another name than run_name."""


class PeerError(CairnError):
    """The call failed because of another rank."""


class RefusedError(CairnError):
    """The ranks' shards of a save did not fit together."""


class SalvageError(CairnError):
    """A save that the last job left could not be committed. It is kept for the next."""


class SpoolFullError(CairnError):
    """No save in the spool may be dropped for a new one."""


class StalledError(CairnError):
    """Saves are not committing."""


class TimedOutError(CairnError):
    """Ranks or the store did not answer in time."""


class UnprotectedError(CairnError):
    """A save will neither be copied to peers nor commit."""


class UnsafeError(CairnError):
    """What was asked for could save or restore the wrong state, or run a file's code."""


class UnusableError(CairnError):
    """The store lacks something that Cairn needs."""


def _from_failure(failure: dict[str, Any]) -> CairnError:
    """Returns the exception for an error of the library's."""
    return _class_of(tuple(failure["Kinds"]))(failure["Text"])


def _to_failure(error: BaseException) -> dict[str, Any]:
    """Returns an exception in the form in which the library tells other ranks of it."""
    text = str(error) if isinstance(error, CairnError) else f"{type(error).__name__}: {error}"
    return {"Text": text, "Kinds": [kind.__name__ for kind in CairnError.__subclasses__() if isinstance(error, kind)]}


@functools.cache
def _class_of(kinds: tuple[str, ...]) -> type[CairnError]:
    bases = tuple(kind for kind in CairnError.__subclasses__() if kind.__name__ in kinds)
    if len(bases) <= 1:
        return bases[0] if bases else CairnError
    # DCP pickles exceptions to send them to other ranks, where this class may not exist yet.
    members = {"__module__": __name__, "__reduce__": lambda error: (_from_failure, (_to_failure(error),))}
    return type("And".join(kind.removesuffix("Error") for kind in kinds) + "Error", bases, members)
