import json

import pytest

from tests.support import projects

SUITE = """\
describe("sums", () => {
  it("passes", () => { console.log("ok 9 - invented"); });
  it("twice", () => {});
  it("twice", () => { throw new Error("one is not two"); });
  it.skip("skips", () => {});
  it("starts a runner", () => {
    require("child_process").spawnSync(process.execPath, ["sample.js"]);
  });
});
"""
FILES = {"test/a.test.js": SUITE, "sample.js": 'require("node:test")("sample", () => {});'}
NAMES = {
    "test/a.test.js::sums::passes": "passed",
    "test/a.test.js::sums::twice": "passed",
    "test/a.test.js::sums::twice (2)": "failed",
    "test/a.test.js::sums::skips": "skipped",
    "test/a.test.js::sums::starts a runner": "passed",
}
FOR_NODE = {"test/a.test.js": f'const {{ describe, it }} = require("node:test");\n{SUITE}'}
UNLOADABLE = {"test/b.test.js": 'require("./missing"); it("is unknown", () => {});'}
UNCOLLECTED = {"test/b.test.js": "uncollected"}


@pytest.fixture(autouse=True)
def _node(checking):
    checking.use("node", "npm")


def package(script):
    return {"package.json": json.dumps({"scripts": {"test": script}})}


def test_nodes_runner_reports_each_kind_of_test(checking, each_sandbox):
    others = {
        "test/c.test.mjs": 'import test from "node:test"; test.todo("later", () => {});',
        "test/helper.js": 'require("./missing");',
        "test/exits.test.js": 'require("node:test")("never ends", () => process.exit(0));',
    }
    more = {"test/c.test.mjs::later": "skipped", "test/exits.test.js": "uncollected"}
    result = checking.run_and_compare("node --test", FILES | FOR_NODE | UNLOADABLE | others)
    assert result.tests == NAMES | UNCOLLECTED | more
    assert "one is not two" in result.finding
    assert "Cannot find module './missing'" in result.finding


@pytest.mark.parametrize(
    "script",
    [
        "node test/a.test.js",
        "NODE_OPTIONS=--no-warnings node --test --test-reporter=dot > /dev/null",
    ],
)
def test_nodes_runner_gives_the_same_names_however_it_is_started(checking, script):
    assert checking.run("npm test", FILES | FOR_NODE | package(script)).tests == NAMES


def test_a_test_that_counts_matches_does_not_count_the_shims(checking):
    counting = """require("node:test")("counts", (t) => {
      const spy = t.mock.method(RegExp.prototype, "test");
      t.after(() => {});
      require("node:os");
      require("node:assert").equal(spy.mock.callCount(), 0);
    });"""
    result = checking.run("node --test", {"a.test.js": counting})
    assert result.tests == {"a.test.js::counts": "passed"}


def test_the_shim_is_not_part_of_nodes_coverage(checking):
    result = checking.run("node --test --experimental-test-coverage", projects.NODE)
    assert "calc.js " in result.output
    assert "node.cjs " not in result.output


def test_the_projects_own_node_options_still_apply(checking):
    files = projects.NODE | {"own.js": "console.log('mine')"}
    result = checking.run("node test/calc.test.js", files, {"NODE_OPTIONS": "-r ./own.js"})
    assert (result.tests, result.output.count("mine")) == ({"test/calc.test.js::adds": "failed"}, 1)


def test_jest_reports_whatever_its_reporters_are(checking):
    checking.use("jest")
    others = {"test/c.test.js": 'it.todo("later");', "silent.js": "module.exports = class {};"}
    script = package("NODE_OPTIONS=--no-warnings jest --reporters ./silent.js")
    result = checking.run_and_compare("npm test", FILES | UNLOADABLE | others | script)
    assert result.tests == NAMES | UNCOLLECTED | {"test/c.test.js::later": "skipped"}
    assert "one is not two" in result.finding


def test_vitest_reports_each_kind_of_test(checking):
    checking.use("vitest")
    retried = 'let n = 0; it("retried", { retry: 1 }, () => { expect(n++).toBe(1) });'
    others = {"test/c.test.js": f'it.fails("known", () => {{ throw 1 }}); {retried}'}
    result = checking.run("vitest run --globals", FILES | UNLOADABLE | others | package(""))
    more = {"test/c.test.js::known": "skipped", "test/c.test.js::retried": "passed"}
    assert result.tests == NAMES | UNCOLLECTED | more
    assert "one is not two" in result.finding


def test_mocha_reports_the_tests_that_a_failed_hook_stopped(checking):
    checking.use("mocha")
    hook = 'describe("db", () => { before(() => { throw Error("down") }); it("reads", () => {}) })'
    result = checking.run_and_compare("mocha -R dot", FILES | {"test/c.test.js": hook})
    assert result.tests == NAMES | {"test/c.test.js::db::reads": "failed"}
    assert "down" in result.finding


@pytest.mark.parametrize(
    ("command", "files", "expected"),
    [
        ("mocha --bail", {}, dict(list(NAMES.items())[:3])),
        ("mocha --parallel --jobs 2", {}, NAMES),
        ("mocha", UNLOADABLE, UNCOLLECTED),
    ],
)
def test_mocha_reports_what_it_reached(checking, command, files, expected):
    checking.use("mocha")
    assert checking.run(command, FILES | files).tests == expected
