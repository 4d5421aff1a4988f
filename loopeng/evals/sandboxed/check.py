"""Runs solution.py on the examples from its docstring, which are listed in examples.json."""

import ast
import importlib
import json
import sys
from pathlib import Path


def main() -> int:
    given = json.loads(Path("examples.json").read_text(encoding="utf-8"))
    names = vars(importlib.import_module("solution"))
    faults = [] if given["function"] in names else [f"{given['function']} is not defined"]
    for call, expected in [] if faults else given["examples"]:
        try:
            if (result := eval(call, names)) != ast.literal_eval(expected):
                faults.append(f"{call} gave {result!r}, and should give {expected}")
        except Exception as error:
            faults.append(f"{call} raised {error!r}")
    print("\n".join(faults) or "all examples pass")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
