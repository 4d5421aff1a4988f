"""Writes a record for each test that unittest's text runner reports. See `records.py`."""

import contextlib
import functools
import os
import sys
from collections import Counter
from unittest.loader import TestLoader, _FailedTest
from unittest.runner import TextTestResult

__unittest = True  # unittest then leaves this file out of tracebacks


class Reporter:
    """Follows the outermost run. One that a test starts, here or in a child, is not reported."""

    def __init__(self):
        self.result = self.pipe = None
        self.names = Counter()
        self.runs = 0

    def start_run(self, result):
        if pipe_for_this_run():
            self.result, self.pipe = result, os.environ.pop("LOOPENG_TESTS")
            self.names.clear()
            self.runs += 1

    def stop_run(self):
        self.result, os.environ["LOOPENG_TESTS"] = None, self.pipe

    def start_test(self, test):
        self.names[name_of(test)] += 1

    def add(self, status, test, traceback=""):
        test = getattr(test, "test_case", test) if type(test).__name__ == "_SubTest" else test
        name = name_of(test)
        if self.names[name] > 1:
            name += f" ({self.names[name]})"
        if isinstance(test, _FailedTest):
            status, name = "uncollected", getattr(test, "loopeng_name", test._testMethodName)
        elif type(test).__name__ == "_ErrorHolder":  # such as "setUpClass (module.Class)"
            name = with_script_name(test.id().partition("(")[2].rstrip(")"))
            status = "uncollected" if status == "failed" else status
        write(self.pipe, self.runs, status, name, traceback)


def pipe_for_this_run():
    return None if "PYTEST_CURRENT_TEST" in os.environ else os.environ.get("LOOPENG_TESTS")


def name_of(test):
    return with_script_name("::".join(test.id().rsplit(".", 1)))[:500]


def with_script_name(name):
    """Names a file that runs as a script as `unittest discover` would."""
    if not name.startswith("__main__"):
        return name
    script = os.path.relpath(getattr(sys.modules["__main__"], "__file__", "__main__"), START)
    return os.path.splitext(script)[0].replace(os.sep, ".") + name[len("__main__") :]


def write(pipe, run, status, name, message, os_open=os.open, os_write=os.write, os_close=os.close):
    """Writes one record. It keeps the functions of `os`, which a test may have replaced."""
    fields = ("test", f"{PID}.{run}", status, " ".join(name.split()), message.strip()[-600:])
    line = "\t".join(fields).replace("\n", "\v").encode(errors="replace")
    descriptor = os_open(pipe, os.O_WRONLY)
    os_write(descriptor, line[:4000] + b"\n")
    os_close(descriptor)


def after(method, observe):
    """Calls `observe` after a method of the result. An error in it never reaches the tests."""
    original = getattr(TextTestResult, method)

    @functools.wraps(original)
    def observed(result, *arguments, **keywords):
        returned = original(result, *arguments, **keywords)
        if reporter.result is (None if method == "startTestRun" else result):
            with contextlib.suppress(Exception):
                observe(result, *arguments, *keywords.values())
        return returned

    setattr(TextTestResult, method, observed)


def add_failure(result, test, error):
    if error:
        reporter.add("failed", test, result._exc_info_to_string(error, test))


def load_by_name(loader, name, module=None, original=TestLoader.loadTestsFromName):
    """Reports a module that is named on the command line, and cannot be imported."""
    try:
        suite = original(loader, name, module)
    except Exception as error:
        if module is None and pipe_for_this_run():
            with contextlib.suppress(OSError):
                write(pipe_for_this_run(), 0, "uncollected", name, repr(error))
        raise
    for test in getattr(suite, "_tests", ()):
        if module is None and isinstance(test, _FailedTest) and test._testMethodName in name:
            test.loopeng_name = name  # unittest keeps only one part of it
    return suite


PID, START, reporter = os.getpid(), "", Reporter()
with contextlib.suppress(OSError):
    START = os.getcwd()
TestLoader.loadTestsFromName = load_by_name
after("startTestRun", reporter.start_run)
after("stopTestRun", lambda _: reporter.stop_run())
after("startTest", lambda _, test: reporter.start_test(test))
after("addSuccess", lambda _, test: reporter.add("passed", test))
after("addSkip", lambda _, test, why: reporter.add("skipped", test))
after("addExpectedFailure", lambda _, test, error: reporter.add("skipped", test))
after("addUnexpectedSuccess", lambda _, test: reporter.add("failed", test, "unexpected success"))
after("addFailure", add_failure)
after("addError", add_failure)
after("addSubTest", lambda result, test, subtest, error: add_failure(result, subtest, error))
