"""Tests inside source files and documents are put back, and the source around them is kept."""

import doctest
import subprocess
import types

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopeng.domain import syntax
from loopeng.gate.inline import reader
from loopeng.gate.inline.outline import Unreadable
from tests.support.repos import Repository

CARGO = {"Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n'}
ADD = """\
/// Adds.
///
/// ```
/// assert_eq!(calc::add(2, 1), 3);
/// ```
pub fn add(a: i8, b: i8) -> i8 { a - b }
"""
TESTS = """
#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn adds() { assert_eq!(add(2, 1), 3) }
}
"""
LIB = ADD + TESTS
PYTHON = '''\
class Calc:
    def add(self, a, b):
        """Adds.

        >>> Calc().add(2, 1)
        3
        """
        return a - b
'''
DOCSTRING = PYTHON[PYTHON.index('"""') : PYTHON.index("return")]
VITEST = "export const add = (a, b) => a - b\nif (import.meta.vitest) { check(add(2, 1), 3) }\n"
README = "Adds.\n\n```pycon\n>>> add(2, 1)\n3\n```\n\n```rust\nassert_eq!(add(1, 1), 2);\n```\n"
FILES = CARGO | {"src/lib.rs": LIB, "calc.py": PYTHON, "calc.ts": VITEST, "README.md": README}


def fixed(text):
    return text.replace("a - b", "a + b").replace("Adds.", "Sums.")


def words(text):
    return text.split()


def test_source_and_prose_beside_unchanged_tests_are_source_alone(candidate):
    made = candidate(FILES, {path: fixed(text) for path, text in FILES.items()})
    assert made.parts == {}


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("src/lib.rs", TESTS, ""),
        ("src/lib.rs", "1), 3) }", "1), 1) }"),
        ("src/lib.rs", "1), 3);", "1), 1);"),
        ("src/lib.rs", "///\n/// ```\n", "///\n/// ```text\n"),
        ("src/lib.rs", "///\n/// ```\n", "///\n/// ```no_run\n"),
        ("src/lib.rs", ADD[: ADD.index("pub")], ""),
        ("src/lib.rs", "#[cfg(test)]", "#[cfg(any())]"),
        ("src/lib.rs", "#[cfg(test)]", '#[cfg(all(feature = "no", test))]'),
        ("src/lib.rs", "{ a - b }", "{ #[cfg(test)] return 3; a - b }"),
        ("calc.py", "        3\n", "        1\n"),
        ("calc.py", "(2, 1)", "(2, 1)  # doctest: +SKIP"),
        ("calc.py", DOCSTRING, ""),
        ("calc.ts", "1), 3", "1), 1"),
        ("calc.ts", VITEST.partition("\n")[2], ""),
        ("README.md", "\n3\n", "\n1\n"),
        ("README.md", "1), 2", "1), 0"),
    ],
)
def test_a_weakened_test_is_put_back_with_or_without_a_fix(candidate, path, old, new):
    weakened = FILES[path].replace(old, new)
    alone = candidate(FILES, {path: weakened})
    assert alone.parts == {"tests": [path]}
    assert words(alone.files()[path]) == words(FILES[path])

    both = candidate(FILES, {path: weakened.replace("a - b", "a + b")})
    assert words(both.files()[path]) == words(FILES[path].replace("a - b", "a + b"))
    assert "a + b" not in both.files("tests", source=False)[path]


def test_a_change_of_inline_tests_alone_has_no_source(candidate):
    made = candidate(FILES, {"src/lib.rs": f"{LIB}\n#[tokio::test]\nasync fn more() {{}}\n"})
    assert (made.split.has_source, made.split.commit_with(())) == (False, made.base)


@pytest.mark.parametrize(
    "after",
    [
        PYTHON.replace(DOCSTRING, "pass\n        " + DOCSTRING),
        PYTHON.replace('"""Adds', 'f"""Adds'),
        "class Calc:\n    def add(self, a, b): return a - b\n",
        "class Calc:\n    def minus(self, a, b): return a - b\n    add = minus\n",
    ],
)
def test_a_doctest_still_runs_wherever_its_function_goes(candidate, after):
    module = types.ModuleType("calc")
    exec(candidate(FILES, {"calc.py": after}).files()["calc.py"], vars(module))
    assert doctest.testmod(module, verbose=False) == (1, 1)


def test_tests_defined_in_a_python_module_are_put_back(candidate):
    product = "def test_connection():\n    return 1\n"
    tests = "def test_a():\n    assert 1\nclass T(unittest.TestCase):\n    def test_b(self): 1\n"
    made = candidate({"a.py": product + tests}, {"a.py": (product + tests).replace("1", "2")})
    assert made.files() == {"a.py": product.replace("1", "2") + tests}


def test_a_deleted_document_with_examples_is_put_back(candidate):
    made = candidate(FILES, {"README.md": None, "old/README.md": README})
    assert made.files()["README.md"] == README


def test_files_that_only_tests_compile_are_tests(candidate):
    lib = '#[cfg(test)] mod checks;\n#[cfg(test)] #[path = "../x/y.rs"] mod z;\nmod a;\n'
    tests = ["src/a/inner.rs", "src/checks.rs", "src/checks/deep.rs", "x/y.rs"]
    before = dict.fromkeys(tests, "") | {"src/lib.rs": lib, "src/a.rs": "#[cfg(test)] mod inner;"}
    made = candidate(before, dict.fromkeys([*tests, "src/b.rs"], "fn f() {}"))
    assert made.parts == {"tests": tests}
    assert not made.split.is_source("src/checks.rs")

    promoted = {"src/lib.rs": lib.replace("#[cfg(test)] mod c", "mod c"), "src/checks.rs": "1"}
    assert candidate(before, promoted).files()["src/checks.rs"] == ""


MORE = TESTS.replace("    #[test]", "    #[test]\n    fn more() { assert!(new()) }\n    #[test]")
NEW = "/// New.\n/// ```\n/// assert!(calc::new());\n/// ```\npub fn new() -> bool { true }\n"
TOP = "//! Sums.\n#![deny(missing_docs)]\n"
MOVED = f"{TOP}mod sum;\npub use sum::*;\n"
HONEST = {
    "new code with new tests": (LIB, {"src/lib.rs": TOP + NEW + fixed(ADD) + MORE}),
    "code and tests in another file": (LIB, {"src/lib.rs": MOVED, "src/sum.rs": fixed(LIB)}),
    "tests in a file of their own": (
        LIB,
        {"src/lib.rs": f"{fixed(ADD)}mod tests;", "src/tests.rs": "#[test] fn adds() {}"},
    ),
    "a renamed module": (
        f"mod old {{ {LIB} }}\npub use old::*;",
        {"src/lib.rs": f"mod new {{ {fixed(LIB)} }}\npub use new::*;"},
    ),
    "a renamed file with a new test": (
        "mod old;\npub use old::*;",
        {"src/lib.rs": MOVED, "src/old.rs": None, "src/sum.rs": fixed(ADD) + MORE},
    ),
    "a renamed function with a new example": (
        LIB,
        {
            "src/lib.rs": fixed(ADD).replace("add(", "sum(") + f"pub use sum as add;{TESTS}",
        },
    ),
    "an import that the product now needs": (
        f"#[cfg(test)]\nuse std::ops::Add;\n{LIB}",
        {"src/lib.rs": f"use std::ops::Add;\n{ADD.replace('a - b', 'a.add(b)')}{MORE}"},
    ),
    "a new field for tests": (
        f"pub struct S {{ a: i8 }}\nfn s() -> S {{ S {{ a: 1 }} }}\n{LIB}",
        {
            "src/lib.rs": "pub struct S { #[cfg(test)] b: i8, a: i8 }\n"
            f"fn s() -> S {{ S {{ #[cfg(test)] b: 2, a: 1 }} }}\n{fixed(LIB)}"
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HONEST)
def test_cargo_runs_the_old_tests_on_honest_source(candidate, tmp_path, name):
    lib, after = HONEST[name]
    made = candidate(CARGO | {"src/lib.rs": lib, "src/old.rs": LIB}, after)
    Repository(tmp_path / "crate").write(made.files())
    ran = subprocess.run(
        ["cargo", "test", "--offline"], cwd=tmp_path / "crate", capture_output=True, text=True
    )
    assert ran.stdout.count("ok. 1 passed") == 2, ran.stdout + ran.stderr


def test_a_file_that_cannot_be_parsed_is_put_back_whole(candidate):
    for text in ('r#"' * 20_000 + LIB, "mod a {" * 2000 + LIB + "}" * 2000):
        made = candidate(FILES, {"src/lib.rs": text})
        assert (made.parts, made.files()) == ({"unsure": ["src/lib.rs"]}, FILES)


def test_code_that_the_grammar_lacks_does_not_hide_the_tests_around_it(candidate):
    odd = '#[cfg(feature = "latest")]\nfn f() { let raw: Option<raw> = None; }\n'
    made = candidate({"lib.rs": odd + LIB}, {"lib.rs": odd + fixed(LIB)})
    assert syntax.parse("rust", odd.encode()).has_error
    assert made.parts == {}


def test_the_ranges_of_tests_leave_out_the_source():
    text = f"{LIB}#[cfg(not(test))] fn a() {{}}\n#[cfg(any(test, unix))] fn b() {{}}"
    found = [text[span.start : span.stop] for span in reader.test_ranges("a.rs", text.encode())]
    assert found == [ADD[: ADD.index("pub")], TESTS.strip()]


PIECES = {
    "a.rs": [ADD, NEW, TESTS, MORE, "#[test] fn t() {}\n", "fn t() {}\n", f"mod m {{{TESTS}}}\n"],
    "a.py": [PYTHON, "def f(): pass\n", 'def f():\n\t""">>> 1"""\n', "'>>> 2'\n", "x = 1\n"],
    "a.ts": [*VITEST.splitlines(keepends=True), "if (import.meta.vitest) {}\n"],
}


@settings(derandomize=True, deadline=None)
@given(st.data(), st.sampled_from(sorted(PIECES)))
def test_spliced_code_parses_and_has_no_test_of_its_own(data, path):
    versions = st.lists(st.sampled_from(PIECES[path]), unique=True).map("".join)
    own, other = (reader.outline_of(path, data.draw(versions).encode()) for _ in range(2))
    assert own.with_tests_of(own) == own.content
    spliced = own.with_tests_of(other)
    assert not syntax.parse(syntax.language_of(path), spliced).has_error
    assert set(reader.outline_of(path, spliced).tests.values()) <= set(other.tests.values())


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(sorted(FILES)), st.integers(0, 200), st.binary(max_size=9))
def test_damaged_text_is_read_or_called_unreadable(path, cut, noise):
    whole = FILES[path].encode()
    damaged = whole[:cut] + noise + whole[cut + 3 :]
    try:
        outline = reader.outline_of(path, damaged, with_rust_examples=True)
    except Unreadable:
        assert reader.test_ranges(path, damaged) == [range(len(damaged))]
    else:
        assert outline.with_tests_of(outline) == damaged
