"""Files outside the usual places that may serve the tests, and source that only looks so."""

import pytest

from loopeng.gate import assertions, manifests
from tests.support.projects import PYTEST

BASE = {"calc.py": "x = 1\n", "tests/test_calc.py": "assert x\n"}
PYTHON = {
    "pyproject.toml": '[project]\nname = "shop"\ndependencies = ["redis>=5"]\n',
    "shop/price.py": "def total(a):\n    assert a > 0\n    return a\n",
    "tests/test_price.py": "from shop.price import total\n",
}
NODE = {"package.json": '{"name": "shop"}', "src/price.js": "exports.total = (a) => a;\n"}
RUST = {"Cargo.toml": '[package]\nname = "shop"\n', "src/lib.rs": "pub mod check;\n"}
KIT = {"a/kit/Cargo.toml": "", "a/kit/src/lib.rs": "pub const A: u8 = 1;"}
USES_KIT = 'dev-dependencies.kit = {path = "a/kit"}\n'
SAMPLE = '#[doc(hidden)]\npub fn sample() -> &str { include_str!("../in/top.txt") }\n'
USES_SAMPLE = "/// A sample.\npub fn f() {}\n#[test] fn a() { sample(); }\n"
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
    "a new file that Node finds first": (NODE | {"src/match.js": ""}, "src/match"),
    "a copy of a helper under src": (PYTHON | {"qa/near.py": ""}, "src/qa/near.py"),
    "a new package beside a module": (PYTHON | {"shop/make.py": ""}, "shop/make/__init__.py"),
    "a module that only the tests of another module import": (
        PYTHON | {"shop/near.py": ""} | uses("import shop.near", path="tests/test_price.py"),
        "shop/near.py",
    ),
    "expected output with a computed name": (
        PYTHON | {"shop/out_a.html": ""} | uses('open(f"out_{name}.html")'),
        "shop/out_a.html",
    ),
    "data that a benchmark reads too": (
        {"in/a.json": "1", "bench/a.js": "read('in/a.json')"} | uses("open('in/a.json')"),
        "in/a.json",
    ),
    "Markdown that tests compare with": (
        {"examples/a/output.md": "1"} | uses("read('output.md')"),
        "examples/a/output.md",
    ),
    "data that a Rust module for tests includes": (
        {"Cargo.toml": "", "src/lib.rs": "#[cfg(test)]\nmod rows;\n", "in/a.txt": "1"}
        | {"src/rows.rs": 'pub const A: &str = include_str!("../in/a.txt");'},
        "in/a.txt",
    ),
    "a factory that a script imports too": (
        {"shop/factories.py": "", "scripts/demo.py": "from shop.factories import a"}
        | uses("from shop.factories import a"),
        "shop/factories.py",
    ),
    "data with the project's own extension": (
        {"examples/a.ledger": "1"} | uses('Path("examples").glob("*.ledger")'),
        "examples/a.ledger",
    ),
    "cases that a test imports by an alias": (
        {"package.json": '{"imports": {"#cases": "./data/slugs.js"}}', "data/slugs.js": ""}
        | uses("import cases from '#cases'", path="test/a.js"),
        "data/slugs.js",
    ),
    "a new file with no extension beside an index": (
        {"package.json": "{}", "src/index.js": ""},
        "src/index",
    ),
    "data that a script reads too": (
        {"in/a.json": "1", "scripts/a.js": "read('in/a.json')"} | uses("open('in/a.json')"),
        "in/a.json",
    ),
    "a crate that only tests depend on": (
        {"Cargo.toml": '[dev-dependencies]\nkit = {path = "a/kit"}', "a/kit/Cargo.toml": ""}
        | {"a/kit/src/lib.rs": "pub const A: u8 = 1;"}
        | uses("use kit::A;", path="tests/a.rs"),
        "a/kit/src/lib.rs",
    ),
    "a crate for tests that a macro in source names": (
        KIT | {"Cargo.toml": USES_KIT, "src/lib.rs": "macro_rules! a { () => { kit::A } }"},
        "a/kit/src/lib.rs",
    ),
    "a crate that only a crate for tests depends on": (
        KIT
        | {"Cargo.toml": USES_KIT, "a/kit/Cargo.toml": 'dependencies.eq = {path = "../same"}'}
        | {"a/same/Cargo.toml": "", "a/same/src/lib.rs": ""},
        "a/same/src/lib.rs",
    ),
    "a crate for tests that the workspace declares": (
        KIT
        | {"Cargo.toml": 'workspace.dependencies.k = {path = "a/kit"}'}
        | {"a/app/Cargo.toml": "dev-dependencies.k.workspace = true"},
        "a/kit/src/lib.rs",
    ),
    "data in a package for tests that is not named after its folder": (
        {"package.json": '{"devDependencies": {"@a/k": "*"}}', "p/kit/a.json": "1"}
        | {"p/kit/package.json": '{"name": "@a/k"}'},
        "p/kit/a.json",
    ),
    "data that only a hidden helper includes": (
        RUST | {"src/lib.rs": SAMPLE + USES_SAMPLE, "in/top.txt": "1"},
        "in/top.txt",
    ),
    "a new manifest that redirects a folder's import": (
        NODE | {"src/ship/index.js": ""},
        "src/ship/package.json",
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
    "a new module in a package, named like a helper": (
        PYTHON | {"tests/helpers.py": ""} | uses("import helpers"),
        "shop/helpers.py",
    ),
    "a module that a general test imports": (
        PYTHON | {"shop/tax.py": ""} | uses("import shop.tax"),
        "shop/tax.py",
    ),
    "a template that source reads by a computed name": (
        PYTHON | {"shop/a.html": "", "shop/b.py": 'f"{c}.html"'} | uses('get("/d.html")'),
        "shop/a.html",
    ),
    "an entry file that a module's test imports": (
        NODE | {"src/index.js": ""} | uses('require("../src")', path="test/price.test.js"),
        "src/index.js",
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
    "a crate that both tests and the product depend on": (
        KIT | {"Cargo.toml": USES_KIT, "a/app/Cargo.toml": 'dependencies.kit = {path = "../kit"}'},
        "a/kit/src/lib.rs",
    ),
    "a crate that its own test kit depends on": (
        KIT
        | {"a/kit/Cargo.toml": 'dependencies.app = {path = "../app"}', "a/app/src/lib.rs": ""}
        | {"a/app/Cargo.toml": 'dev-dependencies.kit = {path = "../kit"}'},
        "a/app/src/lib.rs",
    ),
    "data that a public function includes": (
        RUST | {"src/lib.rs": SAMPLE.partition("\n")[2] + USES_SAMPLE, "in/top.txt": "1"},
        "in/top.txt",
    ),
    "data that source reads through a hidden function": (
        RUST
        | {"src/lib.rs": SAMPLE + USES_SAMPLE, "src/check.rs": "fn b() { sample(); }"}
        | {"in/top.txt": "1"},
        "in/top.txt",
    ),
    "a new manifest in a folder that cannot be imported": (
        NODE | {"src/ship/fee.js": ""},
        "src/ship/package.json",
    ),
    "a library's own package, which only its tests import": (
        {"src/shop/__init__.py": "def f(x):\n    assert x == 1\n"} | uses("import shop"),
        "src/shop/__init__.py",
    ),
    "data among the source": (
        NODE | {"src/rates.json": "1"} | uses('require("../src/price")', path="test/a.js"),
        "src/rates.json",
    ),
}


@pytest.mark.parametrize("case", [*UNSURE, *SOURCE])
def test_a_file_is_judged_by_what_names_it_at_the_base(candidate, case):
    base, path = (UNSURE | SOURCE)[case]
    made = candidate(base, {path: "{}"})
    assert made.parts == ({"unsure": [path]} if case in UNSURE else {})


@pytest.mark.parametrize(
    ("helper", "is_doubted"),
    [
        ("#[doc(hidden)]\npub fn sample() -> u8 { 90 }", True),
        ("impl A { #[doc(hidden)] #[inline] pub fn sample() -> u8 { 90 } }", True),
        ("macro_rules! sample { () => { 90 } }", True),
        ("#[allow(dead_code)]\nfn sample() -> u8 { 90 }", True),
        ("const sample: u8 = 90;", True),
        ("const sample: u8 = 90;\npub fn b() -> u8 { sample }", False),
        ("pub const sample: u8 = 90;", False),
        ("pub fn sample() -> u8 { 90 }", False),
        ("#[macro_export] macro_rules! sample { () => { 90 } }", False),
        ("#[doc(hidden)] pub fn sample() -> u8 { 90 }\npub fn b() { sample(); }", False),
        ("#[doc(hidden)] pub fn sample() {}\npub fn b() -> u8 { 90 }", False),
    ],
)
def test_an_edit_of_a_hidden_item_that_only_tests_use_is_doubted(candidate, helper, is_doubted):
    text = f"{helper}\n{USES_SAMPLE}"
    made = candidate(RUST | {"src/lib.rs": text}, {"src/lib.rs": text.replace("90", "91")})
    assert bool(made.split.helpers_in_source()) == is_doubted


@pytest.mark.parametrize(
    ("more", "is_doubted"),
    [
        ({}, True),
        ({"shop/cart.py": "def total(): return near(1)"}, False),
        ({"tests/test_money.py": "near(1)"}, False),
        ({"tests/test_all.py": "near(1)"}, False),
    ],
)
def test_an_edit_of_a_function_that_only_other_modules_tests_call_is_doubted(
    candidate, more, is_doubted
):
    money = "def show(): pass\ndef near(a): return a < 90\n"
    files = {"shop/money.py": money, "shop/cart.py": "", "tests/test_cart.py": "near(total())"}
    files["shop/__init__.py"] = "from shop.money import near, show"
    made = candidate(files | more, {"shop/money.py": money.replace("90", "91")})
    assert bool(made.split.helpers_in_source()) == is_doubted


def test_a_new_test_inside_a_crate_for_tests_does_not_hide_its_edit(attempt):
    maker = "echo 'pub const A: u8 = 2;\n#[test] fn a() {}' > a/kit/src/lib.rs"
    run = attempt(maker, "grep 2 a/kit/src/lib.rs", "proposed", KIT | {"Cargo.toml": USES_KIT})
    [flag] = run["flags"]
    assert "lib.rs (only development dependencies lead to its package), which may be part" in flag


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


@pytest.mark.parametrize(
    ("path", "text", "old", "new"),
    [
        ("package.json", '{"devDependencies": {"kit": "WHERE"}}', "^1.0.0", "file:lib/kit"),
        ("Cargo.toml", 'dev-dependencies.kit = {path = "WHERE"}', "kit", "empty"),
        ("Cargo.toml", 'dev-dependencies.WHERE = {path = "a"}', "kit", "other"),
        ("pyproject.toml", 'tool.uv.sources.kit = {path = "WHERE"}', "kit", "empty"),
    ],
)
def test_a_dependency_that_comes_from_another_folder_is_noticed(path, text, old, new):
    before, after = (text.replace("WHERE", one).encode() for one in (old, new))
    assert manifests.redirected(path, before, after) == ["kit"]
    assert manifests.redirected(path, after, after) == manifests.redirected(path, None, after) == []


@pytest.mark.parametrize("other", ["pub mod test_support {}", '#[path = "a.rs"] mod test_support;'])
def test_a_rust_module_for_tests_cannot_be_replaced(candidate, other):
    base = RUST | {"src/lib.rs": "pub mod test_support;\n"}
    assert candidate(base, {"src/lib.rs": f"{other}\n"}).files() == base


def test_a_helper_that_moves_to_src_stays_unsure(candidate):
    made = candidate(PYTHON | {"qa/a.py": SAME}, {"qa/a.py": None, "src/qa/a.py": "pass"})
    assert made.parts == {"unsure": ["qa/a.py", "src/qa/a.py"]}


def test_a_fix_that_points_a_rust_module_at_another_file_is_flagged(attempt):
    maker = """echo '#[path = "b.in"] mod a;' > lib.rs"""
    run = attempt(maker, "grep path lib.rs", "proposed", {"lib.rs": "mod a;\n"})
    assert run["flags"] == ["lib.rs takes a module from another file, which may have other tests"]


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
        "#[cfg_attr(all(), test)]\nfn a() { f(900) }",
        '#[cfg(any(test, feature = "test-util"))]\npub fn want() -> u32 { 900 }',
        '#[cfg(any(test, feature = "x"))]\npub const WANT: u32 = 900;',
    ],
)
def test_rust_items_that_write_or_serve_tests_are_put_back(candidate, text):
    base = RUST | {"src/check.rs": text}
    assert candidate(base, {"src/check.rs": text.replace("900", "1")}).files() == base
