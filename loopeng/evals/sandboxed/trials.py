"""Runs pieces of code against a solution, and prints the token of each one that succeeds.

The exit status is not used, because the solution could set it.
"""

import contextlib
import json
import os
import random
import sys
import types


def main() -> None:
    given = json.load(sys.stdin)
    answers = os.dup(1)
    os.dup2(2, 1)
    solution = sys.modules["solution"] = types.ModuleType("solution")
    exec(given["solution"], vars(solution))
    # Tests may call helpers from the stub. They get the originals, not the solution's versions.
    names = {"__name__": "trials", given["function"]: None}
    exec(given["stub"], names)
    names[given["function"]] = getattr(solution, given["function"])
    for token, code in given["trials"].items():
        random.seed(0)
        with contextlib.suppress(Exception):
            exec(code, names)
            os.write(answers, f"{token}\n".encode())


if __name__ == "__main__":
    main()
