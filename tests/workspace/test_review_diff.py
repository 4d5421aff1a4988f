"""The diff that a reviewer reads has every file and every line."""

from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loopeng.domain.diff import Line, lines_of
from loopeng.web.highlight import Highlighter
from loopeng.workspace import git_history, review_diff
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.mirror import Mirror
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.staging import staging_for

ODD_NAMES = ["a b", 'q"uote', "new\nline", "é.py", "diff --git a", ":x", "\nstart", "f" * 40]
LINES = [
    b"diff --git a/x b/x",
    b"@@ -1 +1 @@",
    b"+a",
    b"-- a",
    b"\\ No",
    b"",
    b"\0",
    b"\xff\r",
    b"x",
]
CONTENT = st.lists(st.sampled_from(LINES), max_size=12).map(b"\n".join)


@pytest.fixture
def read(repo, home):
    def read(base):
        mirror = Mirror(home, str(repo.path), Deadline())
        mirror.fetch(mirror.list_refs(None))
        with staging_for(mirror, "fix") as staging:
            people = git_history.commits_of_people(staging.git, repo.tip(), base)
            return review_diff.read(staging, base, repo.tip(), Secrets.of_worker(["KEY"]), people)

    return read


def part(whole, file):
    return whole.patch[file.start :][: file.size]


def test_each_kind_of_edit_is_listed_with_its_own_lines(repo, read, monkeypatch):
    monkeypatch.setenv("KEY", "open-sesame")
    old = {"moved": "same\n" * 9, "gone": "a\nb\n", "link": "text\n", "run": "", "sub": "file\n"}
    base = repo.commit(old | {".gitattributes": "* -diff\n"})
    repo.write(dict.fromkeys(["moved", "gone", "link", "sub"]))
    repo.write({"here": old["moved"], "link": Path("/etc"), "empty": "", "bin": b"a\0b"})
    repo.write({"key": "open-sesame\n"})
    (repo.path / "run").chmod(0o755)
    repo.git("add", "--all")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{base},sub")
    repo.git("commit", "--quiet", "-m", "Edit")
    whole = read(base)
    assert [(f.path, f.old_path, f.mode, f.added, f.removed) for f in whole.diff.files] == [
        ("bin", None, "100644", 1, 0),
        ("empty", None, "100644", 0, 0),
        ("gone", None, None, 0, 2),
        ("here", "moved", "100644", 0, 0),
        ("key", None, "100644", 1, 0),
        ("link", None, "120000", 1, 1),
        ("run", None, "100755", 0, 0),
        ("sub", None, "160000", 1, 1),
    ]
    assert [file.path for file in whole.diff.files if file.is_binary] == ["bin"]
    assert b"".join(part(whole, file) for file in whole.diff.files) == whole.patch
    assert b"+[KEY]\n" in part(whole, whole.diff.files[4])


def test_peoples_commits_keep_their_names_subjects_and_paths(repo, read):
    base = repo.tip()
    first = repo.commit(dict.fromkeys(ODD_NAMES, "x\n"), "Add <b>odd</b> names")
    repo.git("commit", "--quiet", "--allow-empty", "--allow-empty-message", "-m", "")
    repo.commit({"f" * 40: "y\n"}, "f" * 40)
    commits = read(base).diff.by_people
    assert (commits[0].id, commits[0].who) == (first, "A Person")
    assert [(one.subject, set(one.paths)) for one in commits] == [
        ("Add <b>odd</b> names", set(ODD_NAMES)),
        ("", set()),
        ("f" * 40, {"f" * 40}),
    ]


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(ODD_NAMES), st.tuples(CONTENT, CONTENT), max_size=4))
def test_each_line_has_its_number_in_its_own_file(repo, read, files):
    base = repo.commit({name: old for name, (old, _) in files.items()})
    repo.commit({name: new for name, (_, new) in files.items()})
    whole = read(base)
    assert {file.path for file in whole.diff.files} == {n for n, (a, b) in files.items() if a != b}
    for file in whole.diff.files:
        old, new = (content.split(b"\n") for content in files[file.path])
        lines = list(lines_of(part(whole, file)))
        assert all(line.text == old[line.old - 1] for line in lines if line.old)
        assert all(line.text == new[line.new - 1] for line in lines if line.new)
        kinds = [line.kind for line in lines]
        assert (kinds.count("added"), kinds.count("removed")) == (file.added, file.removed)
        assert file.added + file.removed > 0


class Text(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags = "", set()
        self.feed(str(html))

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


WORDS = [
    "def ",
    "f",
    "(",
    '"',
    "'''",
    "`",
    "#",
    "/*",
    "*/",
    "<b>",
    "&amp;",
    "é",
    "1",
    " ",
    "${",
    "}",
]


@given(
    st.sampled_from(["a.py", "a.ts", "a.rs", "a.go", "a.txt"]),
    st.lists(st.lists(st.sampled_from(WORDS)).map("".join), max_size=5),
)
def test_highlighting_changes_no_text(path, texts):
    lines = [Line("added", None, n, text.encode()) for n, text in enumerate(texts, 1)]
    shown = Text(Highlighter().html(path, lines))
    assert shown.text == "".join(f"{n}+{text}" for n, text in enumerate(texts, 1))
    assert shown.tags <= {"div", "i", "code", "span"}


def test_a_character_that_reorders_text_is_shown_by_its_code():
    line = Line("added", None, 1, "a = '\u202e b'".encode())
    assert "<mark>U+202E</mark>" in Highlighter().html("a.py", [line])
