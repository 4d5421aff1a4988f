"""Checks the docs against the program."""

import ast
import os
import re
import shlex
import subprocess

import jsonschema
import pytest
import typer
from ruamel.yaml import YAML

from loopeng.cli.main import app
from loopeng.cli.reference.examples import EXAMPLES
from loopeng.cli.reference.schema import schema_of
from loopeng.domain.document import read_yaml
from loopeng.domain.fleet_file import FleetFile
from loopeng.domain.loop import FrontMatter
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.run import Cause
from loopeng.domain.schema import validate
from ops import reference
from tests.support.models import DONE, bash
from tests.support.programs import ROOT
from tests.support.repos import PERSON

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(ROOT / "docs").rglob("*.md")]
PAGES += (ROOT / "loopeng/web/runbooks").iterdir()
# Their YAML is for Helm and Prometheus.
OTHER_TOOLS = ("deploy.md", "scale.md", "set-up-monitoring.md", "use-tls.md", "fit-the-chart.md")


def blocks(language, pages=PAGES):
    for page in pages:
        for block in re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page.read_text()):
            yield page.name, block


def commands_in(text):
    for line in text.replace("\\\n", " ").splitlines():
        if line.startswith("loopeng "):
            yield shlex.split(re.split(r" [>|] ", line)[0], comments=True)[1:]


def test_the_reference_is_current():
    for name, text in reference.pages().items():
        assert (reference.FOLDER / name).read_text() == text, "run `make reference`"


def test_every_command_in_the_docs_and_the_help_is_one_that_the_program_takes():
    commands = typer.main.get_command(app).commands
    assert EXAMPLES.keys() == commands.keys()
    for _, block in blocks("sh"):
        for name, *words in commands_in(block):
            commands[name].make_context(name, words)


def test_every_example_file_is_valid_and_fits_its_schema():
    loops = [LoopFile("fix.md", text) for _, text in blocks("markdown") if text.startswith("---")]
    fronts = [file.text.split("---\n")[1] for file in loops if file.parse()]
    fleets = [(ROOT / "ops/fleet/fleet.yml").read_text()]
    for page, text in blocks("yaml"):
        # A block may show one key in several forms.
        for part in re.split(r"(?m)^(?=(?:items|maker):)", text):
            keys = set(YAML(typ="safe").load(part) or ())
            if keys and keys <= FleetFile.model_fields.keys():
                fleets.append(part)
            elif keys and page not in OTHER_TOOLS:
                fronts.append(part + ("" if "maker" in keys else "maker: {command: x}\n"))
    for file, section, texts in (("loop", FrontMatter, fronts), ("fleet", FleetFile, fleets)):
        assert len(texts) > 4
        for text in texts:
            validate(section, read_yaml(text, file))
            jsonschema.validate(YAML(typ="safe").load(text), schema_of(file))


@pytest.mark.parametrize(
    "wrong", [{"atempts": 1}, {"level": "L9"}, {"events": "pull"}, {"attempts": 0}]
)
def test_the_schema_refuses_what_the_program_does(loopeng, wrong):
    [schema] = loopeng.json("schema", "loop")
    jsonschema.validate({"maker": {"command": True}, "level": "l1"}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"maker": {"command": "x"}, **wrong}, schema)


def test_every_link_has_a_target():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
                slugs = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
                assert anchor in slugs, (page.name, path, anchor)


def test_every_page_that_the_code_or_its_configuration_names_exists():
    places = ["loopeng", "ops", "workers", "docker-compose.yml", ".env.example", "Makefile"]
    search = ["grep", "-rohIE", r"docs/[a-z/-]+\.md", *places]
    named = subprocess.run(search, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert [path for path in named.split() if not (ROOT / path).exists()] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / path for path in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(index.parent.rglob("*.md")) - listed == {index}


def test_every_message_that_troubleshooting_quotes_is_in_the_code():
    page = (ROOT / "docs/how-to/troubleshooting.md").read_text()
    quoted = re.findall(r'(?m)^\| "(.*?)"', page)
    trees = [ast.parse(file.read_text()) for file in (ROOT / "loopeng").rglob("*.py")]
    constants = [node for tree in trees for node in ast.walk(tree) if type(node) is ast.Constant]
    texts = "\n".join(str(node.value) for node in constants)
    assert quoted
    assert [message for message in quoted if message not in texts] == []


def test_every_test_that_a_guarantee_names_exists():
    page = (ROOT / "docs/explanation/guarantees.md").read_text()
    named = re.findall(r"`(\w+/[\w/.]*)`", page.partition("|")[2])
    assert named
    assert [path for path in named if not (ROOT / "tests" / path).exists()] == []


def test_the_version(loopeng):
    assert re.fullmatch(r"loopeng \d+\.\d+\.\d+\n", loopeng("--version").out)


@pytest.mark.parametrize(
    ("typed", "offered"), [("pro", "promote"), ("init fix-t", "fix-tests"), ("run f", "fix")]
)
def test_the_shell_completes_commands_and_loops(loopeng, repo, monkeypatch, typed, offered):
    repo.add_loop()
    monkeypatch.setenv("_LOOPENG_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"loopeng {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert loopeng().out.split() == [offered]


@pytest.mark.timeout(280)
def test_the_readmes_commands_take_a_project_to_a_merged_change(
    loopeng, repo, model, start, monkeypatch
):
    """Runs the commands for your own repository. The demo and the install have their own tests."""
    monkeypatch.setenv("OPENAI_API_BASE", model.url)
    model.answers = [bash("echo 'VALUE = 2' > shop.py"), DONE]
    test = "import shop, unittest\nclass T(unittest.TestCase):\n"
    test += "    def test_it(self): assert shop.VALUE == 2\n"
    repo.commit({"shop.py": "VALUE = 1\n", "test_shop.py": test})
    _, typed = list(blocks("sh", PAGES[:1]))[1]
    for line in filter(None, typed.splitlines()):
        if exported := re.match(r"export (\w+)=", line):
            monkeypatch.setenv(exported[1], "test")
        elif line.startswith("loopeng up"):
            up = start(*next(commands_in(line)), "--port", 0, "--json")
            up.started()
            assert up.stop().status == 0
        elif line.startswith("loopeng"):
            latest = "RUN" in line and loopeng.json("runs")[0]["id"]
            result = loopeng(
                *(latest if word == "RUN" else word for word in next(commands_in(line)))
            )
            assert result.status == 0, result
        else:
            subprocess.run(line, shell=True, check=True, env=os.environ | PERSON)
    assert (repo.path / "shop.py").read_text() == "VALUE = 2\n"
    assert [loop["loop"] for loop in loopeng.json("loops") if loop["next_due"]] == [
        "fix-tests",
        "health",
    ]


def test_every_cause_is_listed_under_its_outcome():
    rows = (ROOT / "docs/reference/cli.md").read_text().splitlines()
    for cause in Cause:
        assert any(f"`{cause.outcome}`" in row and f"`{cause}`" in row for row in rows), cause
