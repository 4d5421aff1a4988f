"""Whose fault a failure is. Only the loop's own faults count against its health."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Party(StrEnum):
    LOOP = "loop"
    WORKER = "worker"
    REPOSITORY = "repository"  # its git remote or its forge
    PROVIDER = "provider"  # of a model


class Trouble(StrEnum):
    """What is wrong with a worker, a repository or a provider. It is a label of the metrics."""

    meaning: str  # follows the name of what fails

    def __new__(cls, value: str, meaning: str = "") -> Self:
        trouble = str.__new__(cls, value)
        trouble._value_, trouble.meaning = value, meaning
        return trouble

    SILENT = "silent", "is silent"
    DOWN = "down", "cannot be reached, or answers with errors"
    DENIED = "denied", "refuses the credentials"
    LIMITED = "limited", "limits the rate of requests"
    MISSING = "missing", "does not have the repository or its branch"
    NO_KEY = "no_key", "has no key on the workers"
    NO_CREDIT = "no_credit", "says that the account has no credit"
    DISK_FULL = "disk_full", "has run out of disk space"
    CANNOT_WRITE = "cannot_write", "cannot write files"
    CANNOT_RUN = "cannot_run", "cannot run git or its sandbox"
    DAMAGED_CACHE = "damaged_cache", "had a damaged mirror"


OF_CREDENTIALS = (Trouble.DENIED, Trouble.NO_KEY, Trouble.MISSING)  # a forge hides behind a 404


@dataclass(frozen=True)
class Fault:
    """A fault that is not the loop's."""

    party: Party
    trouble: Trouble
    provider: str = ""
    model: str = ""

    @classmethod
    def of_worker(cls, trouble: Trouble) -> "Fault":
        return cls(Party.WORKER, trouble)

    @classmethod
    def of_repository(cls, trouble: Trouble) -> "Fault":
        return cls(Party.REPOSITORY, trouble)

    @property
    def subject(self) -> str:
        return f"the model {self.model}" if self.model else f"the {self.party}"

    @property
    def as_wait(self) -> str:
        """Every wait starts as silence, so that is not worth saying."""
        how = "" if self.trouble is Trouble.SILENT else f", which {self.trouble.meaning}"
        return f"It waits for {self.subject}{how}"

    def __str__(self) -> str:
        return f"{self.subject} {self.trouble.meaning}"


class CallEnd(StrEnum):
    """How a model call ended, if the provider had no trouble."""

    ANSWERED = "answered"
    INVALID = "invalid"  # the provider refused this one request
    CUT_OFF = "cut_off"  # the attempt ended first


CallResult = CallEnd | Trouble
