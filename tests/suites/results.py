"""What a suite's output says of its tests."""

import re
from dataclasses import dataclass

_KINDS = ("passed", "failed", "error", "skipped", "xfailed", "xpassed")


@dataclass(frozen=True)
class Result:
    counts: tuple[tuple[str, int], ...]
    failed: frozenset[str]

    @classmethod
    def read(cls, output):
        """From pytest's closing lines, or from TAP's."""
        if totals := dict(re.findall(r"(?m)^# (pass|fail) +(\d+)$", output)):
            counts = {"passed": totals.get("pass"), "failed": totals.get("fail")}
            failed = re.findall(r"(?m)^not ok \d+ (.*)", output)
        else:
            closing = re.findall(r"(?m)^[= ]*(\d+ \w+.*) in [\d.]+s", output) or [""]
            counts = {kind: n for n, kind in re.findall(r"(\d+) (\w+?)s?\b", closing[-1])}
            failed = re.findall(r"(?m)^(?:FAILED|ERROR) (\S+::\S+|\S+\.py)", output)
        found = tuple((kind, int(counts[kind])) for kind in _KINDS if counts.get(kind))
        return cls(found, frozenset(failed))

    def __str__(self):
        return ", ".join(f"{count} {kind}" for kind, count in self.counts) or "no result"


def agree(results):
    """Whether tests passed, and every place has the same counts and the same failures."""
    return len(set(results)) == 1 and "passed" in dict(results[0].counts)
