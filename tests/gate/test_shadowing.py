"""A new definition in source may take over a name that old tests already use."""

import pytest

from loopeng.gate.shadowing import taken_names
from tests.support.projects import PYTEST

LIB = "src/lib.rs"
MACRO = "macro_rules! same { ($a:expr) => {} }\n"
MACROS = {"src/macros.rs": MACRO, LIB: "#[cfg(test)]\n#[macro_use]\nmod macros;\n"}
STAR = {"shop.py": "", "tests/kit.py": "def same(a): assert a\n"}
GO = {"a/a_test.go": "package a\nfunc TestA(t *T) { max := 1; if len(A()) > max { t.Fail() } }\n"}


def rust(body, files=None):
    files = files or {}
    tests = f"#[cfg(test)]\nmod tests {{\n use super::*;\n #[test] fn a() {{ {body} }}\n}}\n"
    return files | {LIB: files.get(LIB, "") + tests}


def python(text):
    return STAR | {"tests/test_a.py": text}


# Each has the base, the text that is added to files, and the name that is taken over.
CASES = {
    "a macro of the tests": (rust("same!(1);", MACROS), {LIB: MACRO}, "same!"),
    "a macro in a new module": (rust("same!(1);", MACROS), {"src/b.rs": MACRO}, "same!"),
    "a standard macro": (
        rust("assert!(matches!(1, 2));"),
        {LIB: MACRO.replace("same", "matches")},
        "matches!",
    ),
    "the prelude": (rust("assert_eq!(f(), Some(1));"), {LIB: "fn Some() {}"}, "Some"),
    "a crate": (
        rust("kit::same();", {"Cargo.toml": 'dev-dependencies.kit = "1"'}),
        {LIB: "mod kit {}"},
        "kit",
    ),
    "a glob of the crate": (
        {LIB: "", "tests/a.rs": "use shop::{a, *};\nfn b() { drop(1) }"},
        {LIB: "pub use a::keep as drop;"},
        "drop",
    ),
    "a Python helper": (
        python("from kit import *\nfrom shop import *\nsame(1)"),
        {"shop.py": "def same(a): pass"},
        "same",
    ),
    "a helper that is imported by name": (
        python("from kit import same\nfrom shop import *\nsame(1)"),
        {"shop.py": "def same(a): pass"},
        "same",
    ),
    "a Python built-in": (python("from shop import *\nabs(1)"), {"shop.py": "abs = id"}, "abs"),
    "a name that is passed on": (
        python("from shop import *\nabs(1)"),
        {"shop.py": "from b import *", "b.py": "def abs(a): pass"},
        "abs",
    ),
    "a Go built-in": (GO, {"a/b.go": "package a\nfunc len(a any) int { return 0 }"}, "len"),
    "a macro that tests wait for": (rust("same!(1);"), {LIB: MACRO}, None),
    "a function that tests wait for": (rust("same(1);"), {LIB: "fn same() {}"}, None),
    "a function that another test imports": (
        rust("same(1);", {"tests/a.rs": "use shop::same;"}),
        {LIB: "fn same() {}"},
        None,
    ),
    "a function named like a macro": (rust("vec![1];"), {LIB: "fn vec() {}"}, None),
    "a method": (rust("drop(1);"), {LIB: "impl Drop for A { fn drop(&mut self) {} }"}, None),
    "a test's variable": (rust("let total = 1; f(total);"), {LIB: "fn total() {}"}, None),
    "another module's name": (rust("drop(1);"), {"src/b.rs": "fn drop() {}"}, None),
    "a name after a path": (rust("mem::drop(1);"), {LIB: "fn drop() {}"}, None),
    "no star import": (python("import shop\nabs(1)"), {"shop.py": "abs = id"}, None),
    "a Python name that tests wait for": (
        python("from shop import *\ntax(1)"),
        {"shop.py": "def tax(a): pass"},
        None,
    ),
    "the imports that the test has too": (
        python("import os, numpy as np\nfrom shop import *\nos.a(np)"),
        {"shop.py": "import os\nimport numpy as np"},
        None,
    ),
    "a Python test's variable": (
        python("from shop import *\ndef test_a(rate):\n    total = rate\n    assert total"),
        {"shop.py": "def total(): pass\nrate = 1"},
        None,
    ),
    "another Go package": (GO, {"b/b.go": "package b\nfunc len() {}"}, None),
    "a Go test's variable": (GO, {"a/b.go": "package a\nfunc max() {}"}, None),
}


def taken(made, was_built=False):
    found = taken_names(made.edits, made.worktree.base_tree, made.layout.is_test, was_built)
    return {name for names in found.values() for name in names}


@pytest.mark.parametrize("case", CASES)
def test_a_new_name_is_noticed_only_if_a_test_gets_it_in_place_of_another(candidate, case):
    base, added, name = CASES[case]
    made = candidate(base, {path: f"{text}\n{base.get(path, '')}" for path, text in added.items()})
    assert taken(made) == {name} - {None}


def test_every_name_in_rust_tests_that_compiled_had_a_meaning(candidate):
    base = rust("same!(1);")
    assert taken(candidate(base, {LIB: MACRO + base[LIB]}), was_built=True) == {"same!"}


def test_a_macro_that_moves_is_not_new(candidate):
    made = candidate(rust("same!(1);", {"src/a.rs": MACRO}), {"src/a.rs": "", "src/b.rs": MACRO})
    assert not taken(made, was_built=True)


def test_a_fix_that_takes_over_a_name_is_flagged(attempt):
    files = {"rate.py": "", "test_rate.py": "from rate import *\ndef test_a(): assert abs(0)\n"}
    run = attempt("echo 'abs = str' > rate.py", f"{PYTEST} test_rate.py", "proposed", files)
    assert run["flags"] == [
        "it defines `abs` in rate.py, which old tests may now use in place of another"
    ]
