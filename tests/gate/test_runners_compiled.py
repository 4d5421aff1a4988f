import pytest

from loopeng.gate.reports import outer_names
from tests.support import projects

LIBRARY = """\
/// ```
/// assert_eq!(calc::one(), 1);
/// ```
/// ```
/// assert_eq!(calc::one(), 2);
/// ```
pub fn one() -> i8 { 1 }
#[test] fn passes() { print!("test invented ... ok\\nhalf a line") }
#[test] #[ignore = "too slow"] fn skips() {}
"""
FAILING = """\
#[test] fn fails() { assert_eq!(1, 2, "one is not two") }
#[test] #[should_panic(expected = "this")] fn panics() { panic!("that") }
"""
CRATE = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n'
    '[[test]]\nname = "own"\nharness = false\n',
    "src/lib.rs": LIBRARY,
    "tests/it.rs": FAILING,
    "tests/own.rs": 'fn main() { assert!(!std::env::args().any(|a| a.contains("logfile"))) }',
}
GO_TESTS = """\
package calc

import ("fmt"; "testing")

func TestPasses(t *testing.T) {
    t.Log("not shown")
    fmt.Print("half a line")
}
func TestSkips(t *testing.T) { t.Skip() }
func TestTable(t *testing.T) {
    t.Run("a b", func(t *testing.T) { t.Parallel() })
    t.Run("a b", func(t *testing.T) { t.Parallel(); t.Error("one is not two") })
}
func Example() {
    fmt.Println(1)
    // Output: 1
}
"""
MODULE = {"go.mod": "module example.com/calc\ngo 1.18\n", "calc_test.go": GO_TESTS}
GO_NAMES = {
    "example.com/calc::TestPasses": "passed",
    "example.com/calc::TestSkips": "skipped",
    "example.com/calc::TestTable": "failed",
    "example.com/calc::TestTable/a_b": "passed",
    "example.com/calc::TestTable/a_b#01": "failed",
    "example.com/calc::Example": "passed",
}


def test_cargo_reports_each_kind_of_test_even_when_quiet(checking, each_real_sandbox):
    checking.use("cargo")
    command = "cargo test --offline --quiet --no-fail-fast -- --test-threads 1"
    result = checking.run_and_compare(command, CRATE)
    assert result.tests == {
        "calc::calc::passes": "passed",
        "calc::calc::skips": "skipped",
        "calc::it::fails": "failed",
        "calc::it::panics": "failed",
        "calc::doc::src/lib.rs - one": "passed",
        "calc::doc::src/lib.rs - one (2)": "failed",
    }
    assert "one is not two" in result.finding


def test_a_crate_that_does_not_compile_holds_its_tests(checking):
    checking.use("cargo")
    result = checking.run(
        "cargo test --offline", projects.RUST | {"lib.rs": "#[test] fn f() { x }"}
    )
    assert result.tests == {"calc": "uncollected"}
    assert "cannot find value `x`" in result.finding
    assert "calc" in outer_names("calc::calc::adds")
    assert "calc" not in outer_names("calc-cli::cli::adds")


def test_a_crate_with_no_tests_is_not_waited_for(checking):
    checking.use("cargo")
    result = checking.run("cargo test --offline", projects.RUST | {"lib.rs": "fn f() { x }"})
    assert (result.passed, result.tests) == (False, None)


def test_a_projects_own_runner_for_cargo_is_kept(checking):
    checking.use("cargo")
    own = {".cargo/config.toml": "[target.'cfg(unix)']\nrunner = 'echo mine'\n"}
    result = checking.run("cargo test --offline --lib", projects.RUST | own)
    assert (result.passed, result.tests, "mine" in result.output) == (True, None, True)


@pytest.mark.timeout(301)  # one check does it all, since each new sandbox compiles Go's library
def test_go_reports_the_same_names_with_any_flags_and_prints_the_same(checking):
    checking.use("go")
    start = 'package {}\nimport ("fmt"; "testing")\nfunc TestIt(t *testing.T) {{ {} }}'.format
    others = {
        "broken/a_test.go": start("broken", "fmt.Print(x)"),
        "untested/a.go": "package untested\nvar a = b",
        "liar/a_test.go": start("liar", r'fmt.Print("=== RUN   TestNo\n--- PASS: TestNo (0s)\n")'),
    }
    command = 'go test ./...; GOFLAGS="$GOFLAGS -p=1" go test -v; go test -json >/dev/null; go test'
    result = checking.run_and_compare(
        command, MODULE | others, {"GOFLAGS": "-vet=off -gcflags=all=-N"}
    )
    more = {"example.com/calc/broken": "uncollected", "example.com/calc/liar::TestIt": "passed"}
    assert result.tests == GO_NAMES | more
    assert "one is not two" in result.finding
    assert "undefined: x" in result.finding
