"""What can go wrong with a journal, named after the cause."""

import os


class WakelineError(Exception):
    """The parent of every error that Wakeline raises on purpose."""


class InvalidInput(WakelineError, ValueError):
    """An argument or a setting cannot be used. Nothing was stored."""


class InputTooLarge(InvalidInput):
    """Input is over a stated limit. Nothing was stored."""


class QueueFull(WakelineError):
    """A session already holds as much unread input as it may. Nothing was stored."""


class UnknownSession(WakelineError, LookupError):
    """The journal has no session of that id."""

    def __str__(self) -> str:
        return f"there is no session {self.args[0]!r} in this journal"


class SessionMismatch(WakelineError):
    """The session exists, with another agent or context than the caller named."""


class DeliveryConflict(WakelineError):
    """A delivery id was used before, for something else."""


class OwnershipLost(WakelineError):
    """Someone else has claimed or deleted the session, so this writer may record nothing."""


class JournalDamaged(WakelineError):
    """Stored bytes are not what was written: a gap, a broken chain or a lost blob."""


class UnsupportedFormat(WakelineError):
    """The file is not a journal, or a later release wrote it."""


class StorageFailed(WakelineError):
    """Reading or writing failed. A commit that fails this way may or may not have happened.

    Where a message was involved, sending it again with `delivery_id` is safe either way.
    """

    def __init__(self, message: str, delivery_id: str | None = None) -> None:
        super().__init__(message)
        self.delivery_id = delivery_id

    def __str__(self) -> str:
        advice = f"; it is safe to send again with id={self.delivery_id!r}"
        return str(self.args[0]) + (advice if self.delivery_id else "")


class MessageHeld(WakelineError):
    """A hook failed on a message or an answer. That is stored, and will be tried again."""

    def __init__(self, session: str, delivery_id: str, reason: str) -> None:
        super().__init__(session, delivery_id, reason)
        self.delivery_id = delivery_id

    def __str__(self) -> str:
        session, id, reason = self.args
        return (
            f"session {session!r} holds {id!r} in its inbox, since {reason};"
            " it will be tried again, and at once if it is sent again"
        )


class SessionExists(WakelineError):
    """The id for a new session is already taken."""

    def __str__(self) -> str:
        return f"this journal already has a session {self.args[0]!r}; choose another id"


class SessionCrashed(WakelineError):
    """A session's actor keeps raising. The session is as its last commit left it."""


class RuntimeClosed(WakelineError):
    """The runtime was closed before or during the call, or belongs to another process."""

    def __str__(self) -> str:
        usual = "the runtime has been closed; its open runs can be resumed by another"
        return super().__str__() or usual


def check_not_forked(opened_in: int) -> None:
    """`opened_in` is the id of the process that opened a runtime or a journal."""
    if os.getpid() != opened_in:
        raise RuntimeClosed(
            "this runtime was opened before the process forked; open another in the child"
        )
