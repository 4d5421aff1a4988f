"""The commands of one language in a project."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Toolchain:
    """The commands of one language in a project. Only `setup` and `upgrade` need the network."""

    program: str  # what a worker needs on its PATH
    setup: str
    inputs: tuple[str, ...] = ()  # empty if `setup` may build or copy the project's own code
    tests: str | None = None
    lint: str | None = None
    types: str | None = None
    lint_fix: str | None = None
    upgrade: str | None = None
    coverage: str | None = None  # the last number that it prints is the percentage
    coverage_setup: str | None = None
    # The packages that `setup` installs, each with the file that lists it. An extra or a feature
    # has its own entry, such as `celery[redis]`.
    packages: Mapping[str, str] = field(default_factory=dict)
