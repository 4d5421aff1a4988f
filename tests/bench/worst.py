"""What the gate's rules cost on the worst text that a maker can write."""

import itertools
import threading
import time
from pathlib import Path

from loopeng.domain.loop import Allow
from loopeng.gate import rules
from tests.support.candidates import Candidate

SIZE = 605_000
BASE = {
    "Cargo.toml": "",
    "README.md": ">>> 1\n1\n",
    "a.js": "",
    "a.py": '""">>> 1"""\n',
    "lib.rs": "#[test] fn a() {}\n",
    "a.test.js": "it.skip('a', () => { expect(1).toMatchInlineSnapshot() })\n",
    "test_a.py": "import os  # noqa\n",
    "package.json": "{}",
    "pnpm-workspace.yaml": "",
    "setup.cfg": "",
}


def repeated(text, size=SIZE):
    """Returns the text many times over, with a new number for each `@N`."""
    return "".join(text.replace("@N", str(n)) for n in range(size // len(text)))[:size]


def inputs():
    calls = repeated("/^w@N$/.test(s) || ")
    for path, text in (
        ("a.js", calls),
        ("a.test.js", calls + "it.skip()"),
        ("a.test.js", repeated("test(")),
        ("a.test.js", repeated("it.skip('@N', {")),
        ("a.test.js", repeated("a.toMatchInlineSnapshot(")),
        ("a.js", repeated("{[<") + "import.meta.vitest // @ts-ignore"),
        ("a.py", repeated("#noqa")),
        ("a.py", repeated('def f@N(): ">>> 1";')),
        ("a.py", repeated('def f@N():\n ">>> 1"\n')),
        ("a.py", repeated('"a') + ">>> # noqa"),
        ("test_a.py", repeated("(", SIZE // 2) + "pytest.skip()" + repeated(")", SIZE // 2)),
        ("lib.rs", repeated('r#"') + "#[test]"),
        ("lib.rs", repeated("#[test] fn a@N() {}")),
        ("lib.rs", repeated("#[ignore] #[cfg_attr(")),
        ("lib.rs", repeated("#[cfg_attr(#[ignore ")),
        ("lib.rs", repeated("#[```")),
        ("lib.rs", repeated("/// ```\n") + "fn a() {}"),
        ("lib.rs", f"fn a() {repeated('{', SIZE // 2)}#[cfg(test)] a;{repeated('}', SIZE // 2)}"),
        ("lib.rs", f"fn a() {'{' * 30_000}#[cfg(test)] a;{'}' * 30_000}"),
        ("a.test.js", repeated("it.skip('@N');", 150_000)),
        ("README.md", repeated(">>> 1\n\n")),
        ("README.md", repeated("```\n")),
        ("key", repeated("-----BEGIN PRIVATE KEY-----")),
        (".gitignore", repeated("*a*@N*b*\n", 29_000)),
        (".gitignore", repeated("[", 29_000)),
        ("Cargo.toml", repeated("a@N" + ".a" * 30 + "=1\n", 149_000)),
        ("Cargo.toml", repeated("b@N" + ".a" * 30 + "=1\n", 32_000)),
        ("Cargo.toml", repeated("[t@N]\n", 149_000).rpartition("\n")[0]),
        ("package.json", repeated("[")),
        ("setup.cfg", "[a]\n" + repeated("b" + " " * 110, 29_000)),
        ("pnpm-workspace.yaml", repeated("- [a]\n", 29_000)),
    ):
        yield f"{path} with {text[:20]!r}", {path: text}
    yield "900 links", {f"{n}": Path("abcdef/" * 490 + "../" * 200) for n in range(900)}
    yield "deep paths", {f"{'test/a/' * 500}{n}.rs": "" for n in range(100)}
    yield "100,000 files", {f"node_modules/{n // 50}/{n}.js": "" for n in range(100_000)}


def _apply_rules(candidate):
    if not rules.too_many_files(Allow(), candidate.commit, candidate.worktree):
        candidate.broken_rules(max_lines=1, paths=["src/"])
        return candidate.refusals, candidate.split.commit_with(())
    return None


def timings(folder):
    """Yields each input's seconds, the longest that another thread had to wait, and its name."""
    for number, (name, files) in enumerate(inputs()):
        candidate = Candidate(folder / str(number), BASE, files)
        rule = threading.Thread(target=_apply_rules, args=[candidate])
        ticks = [time.perf_counter()]
        rule.start()
        while rule.is_alive():
            rule.join(0.005)
            ticks.append(time.perf_counter())
        yield ticks[-1] - ticks[0], max(b - a for a, b in itertools.pairwise(ticks)), name


def worst_text(rig):
    """s for the gate's rules on the slowest of the texts that are built to stall them"""
    found = list(timings(rig.folder))
    seconds, _, name = max(found)
    wait = max(wait for _, wait, _ in found)
    return seconds, f"{name}; other threads waited for at most {wait:.2f} s"
