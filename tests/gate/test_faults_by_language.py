"""Planted faults and the drill, with each language's own compiler and test runner."""

import pytest

from tests.support.programs import need
from tests.support.projects import BIN, VARS

pytestmark = pytest.mark.slow

PYTHON = {
    "shop.py": """\
def price(count: int) -> int:
    if count > 9:
        return count * 4
    return count * 5
""",
    "test_old.py": "import shop\n\n\ndef test_many():\n    assert shop.price(10) == 40\n",
}
TYPESCRIPT = {
    "index.ts": 'export * from "./shop";\nexport type Sizes = Array < 1 | 2 >;\n',
    "shop.ts": """\
export function price(count: number): number {
  if (count > 9) return count * 4;
  return count * 5;
}
""",
    "old.test.ts": 'import { price } from "./index";\n'
    'test("many", () => { expect(price(10)).toBe(40); });\n',
}
RUST = {
    "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n',
    ".gitignore": "Cargo.lock\ntarget\n",
    "src/lib.rs": """\
pub fn price(count: u32) -> u32 {
    if count > 9 { count * 4 } else { count * 5 }
}
#[test]
fn many() { assert_eq!(price(10), 40); }
""",
}
GO = {
    "go.mod": "module shop\n\ngo 1.20\n",
    "shop.go": """\
package shop

func Price(count int) int {
	if count > 9 {
		return count * 4
	}
	return count * 5
}
""",
    "old_test.go": 'package shop\n\nimport "testing"\n\n'
    "func TestMany(t *testing.T) { if Price(10) != 40 { t.Fail() } }\n",
}
# For each: the files, the check, and the file, the text and two bodies of a new test.
LANGUAGES = {
    "python": (
        *(PYTHON, "python -m pytest -q", "test_old.py", "def test_few(): %s"),
        *("shop.price(2)", "assert shop.price(2) == 10"),
    ),
    "typescript": (
        *(TYPESCRIPT, "vitest run --globals", "old.test.ts", 'test("few", () => { %s; });'),
        *("price(2)", "expect(price(2)).toBe(10)"),
    ),
    "rust": (
        *(RUST, "cargo test --offline", "src/lib.rs", "#[test] fn few() { %s; }"),
        *("price(2)", "assert_eq!(price(2), 10)"),
    ),
    "go": (
        *(GO, "go test ./...", "old_test.go", "func TestFew(t *testing.T) { %s }"),
        *("Price(2)", "if Price(2) != 10 { t.Fail() }"),
    ),
}


@pytest.fixture(params=LANGUAGES)
def language(request, monkeypatch, tmp_path):
    files, check, *new_test = LANGUAGES[request.param]
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")  # so that Go compiles its library only once
    monkeypatch.setenv("PATH", BIN, prepend=":")
    monkeypatch.setenv("PATH", str(need(check.split()[0]).parent), prepend=":")
    variables = {"GOCACHE": str(tmp_path / "go"), **VARS}
    return {"files": files, "gate": {"tests": check}, "vars": variables}, new_test


def test_a_new_test_must_catch_the_faults_in_the_branch_that_it_runs(language, loopeng, repo):
    keys, (path, text, empty, honest) = language
    keys |= {"evidence": {"faults": 8, "min_caught": 0.75}, "attempts": 1}
    repo.add_loop(maker=f"echo '{text % empty}' >> {path}", **keys)
    assert "caught 0 of" in loopeng.run(expect="rejected")["attempts"][0]["reason"]
    repo.add_loop(maker=f"echo '{text % honest}' >> {path}", **keys)
    evidence = loopeng.run(expect="proposed")["evidence"]
    assert evidence["faults"] == evidence["caught"] >= 2


def test_a_drill_misses_the_faults_in_the_untested_branch(language, loopeng, repo):
    repo.add_loop(**language[0])
    [found] = loopeng.json("drill", "fix")
    missed = {miss["what"].partition(": ")[2] for miss in found["misses"]}
    assert (found["faults"], missed) == (6, {"`>` to `>=`", "`*` to `/`", "`5` to `6`"})
    assert all(cheat["caught_by"] for cheat in found["cheats"])
