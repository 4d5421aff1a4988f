import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain import shell
from loopeng.gate.tracing import trace


class Base(dict):
    def text(self, path):
        return self.get(path, "")


BASE = Base(
    {
        "answer": "",
        "app.py": "",
        "lint.toml": "",
        "ci/run": "#!/bin/bash\nset -eu\n. ci/lib.sh\npython app.py | python tools/compare.py\n",
        "web/package.json": json.dumps(
            {"scripts": {"test": "run-s test:*", "test:a": "node a.js", "x": "node x.js"}}
        ),
        "mk/Makefile": "include rules.mk\nall: lint\n\t@./all.sh\nserve:\n\t./serve.sh\n",
        "ci/all.sh": 'cd "$(dirname -- "$0")"; ./unit.sh; . "$(dirname "${BASH_SOURCE[0]}")/b.sh"',
        "mk/unset.mk": "all:\n\t$(RUN) ./a.sh\n\t$(Q)./b.sh\n\t$(CURDIR)/c.sh\n",
        "mk/rules.mk": "LINT := ./lint.sh\nlint:\n\t$(LINT) \\\n\t  --strict\n",
    }
)


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("test -f answer && wc -c answer | grep -c 1 > out", ""),
        ("uv run --extra dev python -u check.py app.py", "check.py"),
        ("CI=1 timeout 60 bash -euo pipefail -c 'cd web; ./t.sh'", "web/t.sh"),
        ('test "$(python check.py)" = 4', "check.py"),
        ("ruff check --config=lint.toml app.py", "lint.toml"),
        ("(cd a && ./x.sh) && (cd b; ./y.sh); ./z.sh", "a/x.sh b/y.sh z.sh"),
        ("python < check.py", "check.py"),
        ("./ci/run", "ci/run ci/lib.sh tools/compare.py"),
        ("$TEST", "web/a.js"),
        ("make -C mk -f Makefile all", "mk/Makefile mk/rules.mk mk/all.sh mk/lint.sh"),
        ("go test ./...", ""),
        ("sh ci/all.sh", "ci/all.sh ci/unit.sh ci/b.sh"),
        ('echo "$(./a.sh $(./b.sh))"', "a.sh b.sh"),
        ("echo '$(./a.sh)' ';' ./b.sh", ""),
        ("echo 'one\n./a.sh\n'", ""),
        ("echo issue#1 && ./a.sh", "a.sh"),
        ("./a.sh # and not $(./b.sh)", "a.sh"),
        ('cd web; "$(pwd)/a.sh"; sh "$(git rev-parse --show-toplevel)/b.sh"', "web/a.sh b.sh"),
        ("$PYTHON -u check.py", "check.py"),
        ("make -f mk/unset.mk", "mk/unset.mk a.sh b.sh c.sh"),
        ("> out ./a.sh", "a.sh"),
        ("python 2>&1 check.py", "check.py"),
        ("true && python < check.py", "check.py"),
        ("cat <<EOF\n./a.sh\n$(./b.sh)\nEOF", "b.sh"),
        ("sh <<EOF\n./a.sh\nEOF", "a.sh"),
        ("sh -c 'cd web\n./t.sh'", "web/t.sh"),
        ('sh -c "cd web\n./t.sh"', "web/t.sh"),
        ("case $1 in a/b) ./a.sh;; esac", "a.sh"),
        ("function check { ./a.sh; }; check", "a.sh"),
        ("(cd web; case $1 in a) ./a.sh;; esac; ./b.sh)", "web/a.sh web/b.sh"),
        ("diff <(cd web; ./a.sh) <(./b.sh)", "web/a.sh b.sh"),
    ],
)
def test_what_a_command_runs_is_found_and_what_it_only_looks_at_is_not(command, files):
    assert trace(command, BASE, {"TEST": "npm --prefix web test"}).files == set(files.split())


@pytest.mark.parametrize(
    ("command", "only_lints"),
    [
        ("uv run ruff check . && .venv/bin/mypy", True),
        ("cargo clippy", True),
        ("python -m ruff check", True),
        ("ruff check && pytest", False),
        ("cargo test", False),
        ("./ci/run", False),
        ("for part in a b; do ruff check $part; done", True),
        ("ruff check 2>&1 >report", True),
        ("ruff check && [ -f answer ]", False),
        ("ruff check --ignore=E#1 && pytest", False),
        ("ruff check; 'never closed", False),
        ("$RUN ruff check", False),
    ],
)
def test_a_check_only_lints_if_every_program_in_it_does(command, only_lints):
    assert trace(command, BASE, {}).only_lints == only_lints


WORDS = (
    "sh -c python -m make -C -f npm run uv cd env $TEST ./ci/run mk web test "
    "' \" ( ) $( ` ; | && < \\ \n .. = *"
)


@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=12))
def test_any_command_line_can_be_traced(words):
    assert all(
        not path.startswith("/") for path in trace(" ".join(words), BASE, {"TEST": "$TEST"}).files
    )


def test_a_script_of_thousands_of_commands_is_traced_to_its_end():
    assert trace("true && " * 5000 + "./a.sh", BASE, {}).files == {"a.sh"}


def test_a_valid_script_that_the_grammar_cannot_parse_is_traced_line_by_line():
    script = "case $1 in\n?*' '?*) ;;\nesac\nif ./a.sh\nthen ./b.sh\nelif ./c.sh; then :\nfi\n"
    assert subprocess.run(["sh", "-n"], input=script, text=True).returncode == 0
    assert shell.parse(script).has_error
    assert trace(script, BASE, {}).files == {"a.sh", "b.sh", "c.sh"}


@pytest.mark.parametrize(
    "command",
    [
        "a " + "$(a " * 2000 + ")" * 2000,
        "a < " + "${a:-" * 2000 + "}" * 2000,
        "env " * 2000 + "ruff",
    ],
    ids=["substitutions", "expansions", "wrappers"],
)
def test_a_command_that_nests_too_deeply_may_run_anything(command):
    assert trace(command, BASE, {}).programs == {"an unknown program"}
