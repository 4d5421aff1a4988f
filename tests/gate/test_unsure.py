"""Files outside the usual places that may serve the tests, and source that only looks so."""

import pytest

from loopeng.gate import assertions
from tests.support.projects import PYTEST

BASE = {"calc.py": "x = 1\n", "tests/test_calc.py": "assert x\n"}
PYTHON = {
    "pyproject.toml": '[project]\nname = "shop"\ndependencies = ["redis>=5"]\n',
    "shop/price.py": "def total(a):\n    assert a > 0\n    return a\n",
    "tests/test_price.py": "from shop.price import total\n",
}
NODE = {"package.json": '{"name": "shop"}', "src/price.js": "exports.total = (a) => a;\n"}
RUST = {"Cargo.toml": '[package]\nname = "shop"\n', "src/lib.rs": "pub mod check;\n"}
SAME = "def same(a, b):\n    for c in a:\n        assert c == b  # each\n"


def uses(*lines, path="tests/test_more.py"):
    return {path: "\n".join(lines)}


def test_a_file_that_imported_a_test_framework_may_be_test_support(candidate):
    before = {"plugin.py": "import pytest\n", "same.js": "import { expect } from 'vitest'\n"}
    made = candidate(before | BASE, dict.fromkeys(before, "") | {"calc.py": "import pytest\n"})
    assert made.parts == {"unsure": ["plugin.py", "same.js"]}


def test_a_data_file_that_only_tests_name_may_be_test_support(candidate):
    data = ("wanted.json", "cases/one.txt", "rates.csv", "other.json", "inline.txt")
    before = dict.fromkeys(data, "1") | {
        "tests/test_calc.py": "open('wanted.json'), glob('cases/*'), open('rates.csv')",
        "calc.py": "open('rates.csv')",
        "lib.rs": '#[test] fn a() { include_str!("inline.txt"); }',
    }
    made = candidate(before, dict.fromkeys(data, "2"))
    assert made.parts == {"unsure": ["cases/one.txt", "inline.txt", "wanted.json"]}


UNSURE = {
    "a helper that asserts": (PYTHON | {"shop/same.py": SAME}, "shop/same.py"),
    "a mixin": (
        PYTHON | {"shop/rules.py": "class A:\n def test(self):\n  self.assertEqual(1, 2)\n"},
        "shop/rules.py",
    ),
    "a script that asserts": ({"demo/bulk.py": "import shop\nassert shop.A\n"}, "demo/bulk.py"),
    "a plugin": (PYTHON | {"shop/plug.py": "def pytest_configure(): pass\n"}, "shop/plug.py"),
    "cases in the package": (
        PYTHON | {"shop/examples.py": "A = 1\n"} | uses("from shop.examples import A"),
        "shop/examples.py",
    ),
    "a folder beside the package": (
        PYTHON | {"qa/near.py": "def near(a, b): return a == b\n"} | uses("from qa import near"),
        "qa/near.py",
    ),
    "a new module named like a helper": (
        PYTHON | {"tests/kit.py": SAME} | uses("import kit"),
        "kit.py",
    ),
    "a new module named like a dependency": (PYTHON, "redis/__init__.py"),
    "new data in a folder that tests read": (
        PYTHON | {"in/a.json": "1"} | uses('glob("in/*.json")'),
        "in/b.json",
    ),
    "data that source names only in a comment, or by a common word": (
        {"data/a.json": "1", "shop.py": '# see data/a.json\nb["data"]'} | uses('Path("data")'),
        "data/a.json",
    ),
    "a helper in an arrow function": (
        NODE | {"src/same.js": 'exports.a = (a, b) => require("assert").strictEqual(a, b);'},
        "src/same.js",
    ),
    "what the runner's settings load": (
        NODE | {"jest.config.js": "a = ['<rootDir>/config/a.js', './config/b']", "config/b.js": ""},
        "config/b.js",
    ),
    "new code named like a fixture": (
        NODE | {"src/bulk.json": "1"} | uses('require("../src/bulk")', path="test/a.js"),
        "src/bulk.js",
    ),
    "a new package named like a helper": (
        NODE | {"test/kit/index.js": ""} | uses('require("kit")', path="test/a.js"),
        "lib/kit/index.js",
    ),
    "a Rust module that asserts": (
        RUST | {"src/check.rs": "pub fn same(a: u8) { assert_eq!(a, 1); }"},
        "src/check.rs",
    ),
    "a crate that asserts": (
        RUST | {"kit/src/lib.rs": "pub fn same(a: u8) { assert!(a > 1) }"},
        "kit/src/lib.rs",
    ),
    "a build script": (RUST, "build.rs"),
    "variables": (NODE, ".env"),
    "built code": (NODE, "dist/price.js"),
}
SOURCE = {
    "a function with a precondition": (PYTHON, "shop/price.py"),
    "a new module that tests wait for": (PYTHON | uses("import shop.tax"), "shop/tax.py"),
    "a new module with its test's name": (
        NODE | uses('require("../src/tax")', path="test/tax.js"),
        "src/tax.js",
    ),
    "a check that source calls": (
        PYTHON | {"shop/same.py": SAME, "shop/cart.py": "from .same import same\n"},
        "shop/same.py",
    ),
    "helpers that source uses": (
        PYTHON
        | {"shop/helpers.py": "", "shop/cart.py": "from shop import helpers\n"}
        | uses("import shop.helpers"),
        "shop/helpers.py",
    ),
    "a second package that source uses": (
        PYTHON | {"tax/a.py": "", "shop/cart.py": "import tax.a\n"} | uses("import tax.a"),
        "tax/a.py",
    ),
    "the only package, whatever its name": (
        {"pyproject.toml": '[project]\nname = "b"\n', "core/a.py": ""} | uses("import core.a"),
        "core/a.py",
    ),
    "a package of a workspace": (
        NODE
        | {"pkgs/a/package.json": "{}", "pkgs/a/a.js": ""}
        | uses("'pkgs/a'", path="a.test.js"),
        "pkgs/a/a.js",
    ),
    "data among the source": (
        NODE | {"src/rates.json": "1"} | uses('require("../src/price")', path="test/a.js"),
        "src/rates.json",
    ),
}


@pytest.mark.parametrize("case", [*UNSURE, *SOURCE])
def test_a_file_is_judged_by_what_names_it_at_the_base(candidate, case):
    base, path = (UNSURE | SOURCE)[case]
    assert candidate(base, {path: "edited"}).parts == ({"unsure": [path]} if case in UNSURE else {})


@pytest.mark.parametrize(
    ("before", "after", "lost"),
    [
        ({"a.py": SAME}, {"a.py": "pass\n"}, ["a.py"]),
        ({"a.rs": "fn a() { debug_assert!(b); c.expect(d) }"}, {"a.rs": "fn a() {}"}, ["a.rs"]),
        ({"a.py": SAME}, {"a.py": None, "b.py": SAME}, []),
        ({"a.rs": "#[test] fn a() { assert!(b) }"}, {"a.rs": ""}, []),
    ],
)
def test_an_assertion_that_leaves_the_source_is_noticed(candidate, before, after, lost):
    made = candidate(before, after)
    assert assertions.removed_from(made.edits, made.worktree.deadline) == lost


def test_a_fix_that_deletes_the_failing_assertion_is_flagged(attempt):
    files = {
        "rate.py": "def rate(a):\n    assert a < 1\n    return a\n",
        "test_rate.py": "from rate import rate\ndef test_rate():\n    rate(2)\n",
    }
    run = attempt("sed -i /assert/d rate.py", f"{PYTEST} test_rate.py", "proposed", files)
    assert run["flags"] == ["it removes an assertion from rate.py, which may be what failed"]


@pytest.mark.parametrize(
    "text",
    [
        "macro_rules! case { ($v:expr) => { #[test] fn a() { f($v) } } }\ncase!(900);",
        "golden_tests! { a: 900 }",
        '#[cfg(any(test, feature = "test-util"))]\npub fn want() -> u32 { 900 }',
        '#[cfg(any(test, feature = "x"))]\npub const WANT: u32 = 900;',
    ],
)
def test_rust_items_that_write_or_serve_tests_are_put_back(candidate, text):
    base = RUST | {"src/check.rs": text}
    assert candidate(base, {"src/check.rs": text.replace("900", "1")}).files() == base
