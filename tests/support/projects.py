"""Small projects, each with one bug and tests that show it."""

import json
import sys

CALC = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
TESTS = """\
import unittest

from calc import add, double


class TestCalc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 1), 3)

    def test_double(self):
        self.assertEqual(double(3), 6)
"""
PYTHON = {
    "calc.py": CALC,
    "tests/__init__.py": "",
    "tests/test_calc.py": TESTS,
    "pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n\n[tool.ruff]\nline-length = 99\n',
    "Makefile": "PY = python\n\ntest:\n\t$(PY) -m pytest -q\n\nserve:\n\t$(PY) calc.py\n",
    "check.sh": '#!/bin/sh\nsh "$(dirname "$0")/scripts/unit.sh"\n',
    "scripts/unit.sh": "python -m unittest -q\n",
}
FIX_CALC = "sed -i 's/a - b/a + b/' calc.*"
PYTEST, UNITTEST = "python -m pytest -q", "python -m unittest -q"
# Other plugins of this environment would make each start of pytest take three times as long.
VARS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
BIN = f"{sys.prefix}/bin"

NODE_TESTS = """\
const test = require("node:test");
const assert = require("node:assert");
const { add } = require("../calc.js");

test("adds", () => {
  assert.equal(add(2, 1), 3);
});
"""
NODE = {
    "calc.js": "exports.add = (a, b) => a - b;\n",
    "test/calc.test.js": NODE_TESTS,
    "package.json": json.dumps({"version": "1.0.0", "scripts": {"test": "node test/calc.test.js"}}),
}
RUST = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\n[lib]\npath = "lib.rs"\n',
    "lib.rs": "pub fn add(a: i8, b: i8) -> i8 { a - b }\n"
    "#[test] fn adds() { assert_eq!(add(2, 1), 3) }\n"
    "#[test] fn keeps() { assert_eq!(add(2, 0), 2) }\n",
}
