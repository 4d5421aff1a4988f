"""The readers alone. A report here has the shape that the named runner writes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.gate import runners
from loopeng.gate.reports import Status, outer_names, plain_name
from loopeng.gate.runners import records
from loopeng.gate.runners.listener import Listener, TooLarge

FAILURE = '<failure message="one is not two, sadly"/>'


def read(*documents, shims=b"", has_passed=False):
    listener = Listener("/top", ["cargo", "go"])
    listener.shims.add(shims)
    return listener.report([one.encode() for one in documents], has_passed, None)


def suite(name, *insides, root=""):
    cases = (f'<testcase classname="C" name="t">{inside}</testcase>' for inside in insides)
    whole = f'<testsuite name="{name}">{"".join(cases)}</testsuite>'
    return f'<testsuites name="{root}">{whole}</testsuites>'


def lines(*results):
    return "".join(f"test\t{run}\t{status}\t{name}\t\n" for run, name, status in results).encode()


RERUNS = {
    "pytest-rerunfailures, passing": (suite("pytest", "", ""), ["passed"]),
    "pytest-rerunfailures, failing": (suite("pytest", "", "", FAILURE), ["failed"]),
    "Surefire and nextest, passing": (suite("C", "<flakyFailure/><flakyError/>"), ["passed"]),
    "Surefire and nextest, failing": (suite("C", f"{FAILURE}<rerunFailure/>"), ["failed"]),
    "gotestsum and Gradle, passing": (suite("C", FAILURE, FAILURE, ""), ["passed"]),
    "gotestsum and Gradle, failing": (suite("C", FAILURE, FAILURE), ["failed"]),
    "two tests in jest-junit": (suite("sums", FAILURE, ""), ["failed", "passed"]),
    "two tests in Vitest": (suite("C", FAILURE, "", root="vitest tests"), ["failed", "passed"]),
    "two tests that pass": (suite("C", "", ""), ["passed", "passed"]),
    "a todo of Node's that fails": (suite("s", f'<skipped type="todo"/>{FAILURE}'), ["skipped"]),
}


@pytest.mark.parametrize(("document", "statuses"), RERUNS.values(), ids=RERUNS)
def test_a_rerun_is_told_from_a_second_test_even_if_the_check_fails(document, statuses):
    assert read(document).tests == dict(zip(["C::t", "C::t (2)"], statuses, strict=False))


@pytest.mark.parametrize(
    "documents", [[suite("s", FAILURE, "")], [suite("s", FAILURE), suite("s", "")]]
)
def test_a_test_that_fails_and_then_passes_has_passed_if_the_check_has(documents):
    assert read(*documents, has_passed=True).tests == {"C::t": "passed"}
    assert read(*documents, has_passed=False).tests["C::t"] == "failed"


def test_a_test_that_passes_in_two_environments_counts_twice():
    assert list(read(suite("s", ""), suite("s", "")).tests) == ["C::t", "C::t (2)"]


def test_a_file_that_nodes_junit_lists_as_passed_is_no_test():
    document = '<testsuites><testcase classname="test" name="/top/a.test.js"/></testsuites>'
    assert read(document).tests == {}


def test_the_failure_of_a_suite_goes_to_its_tests_that_ran():
    ran = (1, "a::x", "passed"), (1, "a", "uncollected")
    stopped = (1, "b::x", "skipped"), (1, "b", "uncollected")
    assert read(shims=lines(*ran, *stopped)).tests == {"a::x": "failed", "b": "uncollected"}


def test_a_doctests_name_stays_when_its_line_moves():
    def names(*at):
        log = "".join(f"cargo\t1\tc::doc\tok src/lib.rs - f (line {line})\n" for line in at)
        return read(shims=log.encode()).tests

    assert names(9, 10) == names(31, 30)
    assert len(names(9, 10)) == 2


@pytest.mark.parametrize(
    "document",
    [
        "<a>" * 100_000,
        '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>',
        '<?xml version="1.0" encoding="unknown"?><a/>',
        "<testsuite><testcase name='cut short'/>",
    ],
    ids=["deep", "entities", "encoding", "unfinished"],
)
def test_one_invalid_document_leaves_no_report(document):
    assert read(suite("s", ""), document) is None


def test_too_many_results_or_a_huge_tag_are_refused(monkeypatch):
    with pytest.raises(TooLarge):
        read(f'<a b="{"c" * 11_000_000}"/>')
    monkeypatch.setattr(records, "MAX_RESULTS", 2)
    with pytest.raises(TooLarge):
        read(shims=lines(*[(1, name, "passed") for name in "abc"]))


@pytest.mark.parametrize(
    ("test", "uncollected", "expected"),
    [
        ("tests.test_a.Case::test_x", "tests.test_a", True),
        ("tests.test_a.Case::test_x", "tests.test_a.Case.test_x", True),
        ("tests.test_ab::test_x", "tests.test_a", False),
        ("test/a.test.js::sums::adds", "test/a.test.js::sums", True),
        ("example.com/m/sub::TestIt", "example.com/m", False),
    ],
)
def test_a_test_belongs_to_what_holds_it(test, uncollected, expected):
    assert (plain_name(uncollected) in outer_names(test)) == expected


def test_only_the_testing_commands_of_a_toolchain_are_runners():
    assert runners.is_runner({"ruff", "go test"})
    assert not runners.is_runner({"node", "go vet", "cargo clippy"})


RESULTS = st.lists(st.tuples(st.integers(0, 2), st.sampled_from("abc"), st.sampled_from(Status)))
WORDS = [b"test", b"cargo", b"\t", b"\t", b"\n", b"ok ", b"failed", b"c::doc", b" (line 1)", b"\0"]
NOISE = st.lists(st.sampled_from(WORDS) | st.binary(max_size=3), max_size=60).map(b"".join)


@given(RESULTS)
def test_no_failure_is_lost_if_the_check_fails(results):
    failed = {name for _, name, status in results if status in ("failed", "uncollected")}
    report = read(shims=lines(*results))
    assert {name[0] for name in (report.failures if report else ())} == failed


@given(NOISE, RESULTS, st.integers(0, 200))
def test_the_report_is_the_same_wherever_the_pipe_splits_the_bytes(noise, results, at):
    data, listener = noise + lines(*results), Listener("/top", [])
    listener.shims.add(data[:at])
    listener.shims.add(data[at:])
    report = listener.report([], False, None)
    assert report == read(shims=data)
    assert not report or "\0" not in "".join(report.tests)


@given(st.integers(0, 150), st.integers(0, 20), st.text(max_size=5))
def test_a_damaged_document_gives_statuses_or_no_report(at, length, text):
    whole = suite("pytest", FAILURE, "<skipped/>")
    report = read(whole[:at] + text + whole[at + length :])
    assert report is None or set(report.tests.values()) <= set(Status)
