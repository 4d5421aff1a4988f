import ast
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopeng.domain import syntax
from loopeng.gate import faults, planting
from loopeng.gate.faults import Kind


def changes(path, text, largest=Kind.BOUNDARY):
    found = (one for one in faults.find(path, text.encode()) if one.kind <= largest)
    return [one.describe().split(": ", 1)[1] for one in found if one.parses()]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "def f(a):\n    return a + 1\n"),
        ("a.js", "const f = (a) => a + 1;"),
        ("a.ts", "const f = (a: number): number => a + 1;"),
        ("a.tsx", "const f = (a: number) => <b>{a + 1}</b>;"),
        ("a.go", "package a\nfunc f(a int) int { return a + 1 }\n"),
        ("a.rs", "fn f(a: u8) -> u8 { a + 1 }"),
        ("a.sh", "f() { echo $((a + 1)); }"),
        ("A.java", "class A { int f(int a) { return a + 1; } }"),
        ("a.kt", "fun f(a: Int): Int { return a + 1 }\n"),
        ("A.cs", "class A { int F(int a) { return a + 1; } }"),
        ("a.c", "int f(int a) { return a + 1; }"),
        ("a.cpp", "int A::f(int a) { return a + 1; }"),
        ("a.rb", "def f(a)\n  a + 1\nend\n"),
        ("a.php", "<?php function f($a) { return $a + 1; }"),
        ("a.swift", "func f(a: Int) -> Int { return a + 1 }\n"),
    ],
)
def test_each_language_gets_faults_and_crashes_that_parse(path, text):
    assert changes(path, text) == ["`+` to `-`", "`1` to `2`"]
    for fault in faults.find(path, text.encode()):
        assert not syntax.parse(syntax.language_of(path), fault.crashing().encode()).has_error


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.ts", 'export * from "a";\nimport * as b from "b";\nfunction * c() { yield * d; }'),
        ("a.ts", "let a: Map < A, [1, true] >; type B = 1 | -2; interface C { d: false }"),
        ("a.ts", "declare const a = 1; f < A > (b); class C < T > { @d(1) e?: T }"),
        ("a.tsx", "const a = < B >true</ B >;"),
        ("a.js", "// a && b\nf(`4`, /a + 1/, 'b' + c);\nswitch (a) { case b: break; }"),
        ("a.js", "for (;;) { switch (a) { default: break; } a: { break a; } }"),
        ("a.py", 'from a import *\n@b(1)\ndef f(a: L[1], *, c, **d):\n    "1 + 1"  # 2 + 2\n'),
        ("a.py", "A = Literal[1]\nif TYPE_CHECKING:\n    b = 1\nmax = f(* c)\nlog.info(1)\n"),
        ("a.go", "package a\nfunc f(a * B, c [3]any) { d := * a; switch any(d) { case 1: } }\n"),
        ("a.rs", "use a::*;\n#[repr(align(8))]\nfn f<T: A + B>(a: * const [u8; 3]) { * a.0; }"),
        ("a.rs", "fn f(a: impl A + B) -> C < 3 > { g(|| a, && b); m!(1 + 2) }"),
        ("a.c", "#include <a.h>\n#if A > 1\nint * f(char * a[2]) { T * b = * a; }\n#endif\n"),
        ("a.cpp", "template < int N > void f(A < 3 > && a, B * b) {}"),
        ("A.java", "import a.*; class A < T > { @B(1) List < T > c; }"),
        ("a.kt", "import a.*\n@B(1) fun f(a: List < * >) {}\n"),
        ("A.cs", "class A < T > { [B(1)] List < T > c; }"),
        ("a.rb", "class A < B\n  def f(* a) = g(* a)\nend\n"),
        ("a.sh", "cat < a > b 2>&1\nls *\n"),
    ],
)
def test_types_imports_attributes_and_comments_get_no_fault(path, text):
    assert changes(path, text) == []


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.py", "if a:\n    pass\n", "`a` to `(not (a))`"),
        ("a.py", "if a:\n    raise B\n", "`a` to `False`"),
        ("a.py", "a.sort()\n", "`a.sort()` to `pass`"),
        ("a.py", "def f():\n    return a\n", "`a` to `None`"),
        ("a.py", "a = f('b')\n", "`'b'` to `'bXX'`"),
        ("a.js", "while (a) {}", "`a` to `false`"),
        ("a.rs", "fn f() -> A { g() }", "`g()` to `Default::default()`"),
        ("a.go", "package a\nfunc f() []A { return b }\n", "`b` to `*new([]A)`"),
    ],
)
def test_code_with_no_operator_or_constant_gets_a_larger_fault(path, text, expected):
    assert changes(path, text) == []
    assert expected in changes(path, text, Kind.DATA)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.rs", "#[cfg(test)]\nmod tests { fn a() -> u8 { 1 } }\n#[test]\nfn b() { c(1 + 2); }\n"),
        ("a.py", 'def a():\n    """\n    >>> 1 + 1\n    2\n    """\n'),
    ],
)
def test_a_test_inside_a_source_file_gets_no_fault(path, text):
    assert changes(path, text, Kind.DATA) == []


def test_a_fault_keeps_the_other_bytes_of_the_file():
    source = b"# caf\xe9 \xc3\xa9\r\nx = a + b\r\n"
    [fault] = (one for one in faults.find("a.py", source) if one.kind == Kind.VALUE)
    assert os.fsencode(fault.planted()) == source.replace(b"+", b"-")
    assert fault.describe_with_line() == "a.py:2: `+` to `-`, in `x = a + b`"


def test_python_itself_accepts_every_fault_and_crash_in_a_real_module():
    found = faults.find("planting.py", Path(planting.__file__).read_bytes())
    assert {fault.kind for fault in found} == set(Kind)
    for fault in found:
        ast.parse(fault.planted())
        ast.parse(fault.crashing() or "")


WORDS = "if|(|)|{|}|a|1|+|<|not|!|return|raise|break|for|:|;|\n| |'|\"|=|min|.|def|fn|\0|é|²"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(sorted(syntax.LANGUAGES)), st.lists(st.sampled_from(WORDS.split("|"))))
def test_in_any_text_a_fault_changes_something(ending, words):
    text = " ".join(words)
    for fault in faults.find(f"a{ending}", text.encode()):
        assert fault.planted() != text
        assert fault.crashing() != text
