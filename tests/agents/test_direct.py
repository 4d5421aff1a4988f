"""`style: direct`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.agents.direct import read_reply
from loopeng.domain.text import fenced
from tests.support.models import DONE, bash
from tests.support.repos import FIX

DIRECT = {"model": "scripted", "style": "direct", "files": ["answer"]}


def test_one_reply_with_no_tools_rewrites_the_file(run, model, repo, each_format):
    finished = run({"content": "It was wrong.\n```text\nright\n```"}, maker=DIRECT)
    [request] = model.requests
    assert ("tools" in request, "cache_control" in str(request)) == (False, False)
    assert "wrong" in model.prompt()
    assert (finished["report"], repo.read("loopeng/fix", "answer")) == ("It was wrong.", "right")


def test_makers_escalate_from_a_command_to_one_reply_to_an_agent(run, model):
    ladder = [{"command": "true"}, DIRECT, {"model": "scripted"}]
    lesson = {"content": "Use a block."}
    finished = run({"content": "I would rather not."}, lesson, bash(FIX), DONE, maker=ladder)
    assert [attempt["passed"] for attempt in finished["attempts"]] == [False, False, True]
    assert "no file in a fenced block" in model.prompt(2)


def test_half_a_file_is_not_written(run):
    half = {"content": "```\nright\n", "finish_reason": "length"}
    assert "cut off" in run(half, maker=DIRECT, attempts=1, expect="rejected")["reason"]


def test_a_page_is_not_cut_at_a_fence_of_its_own(run, repo):
    page = "# Shop\n```\nmake\n```\nThat is all.\n"
    repo.commit({"README.md": page})
    longer = f"answer\n```\nright\n```\nREADME.md\n````\n{page}More.\n````"
    replies = [{"content": text} for text in (longer.replace("````", "```"), "Longer.", longer)]
    finished = run(*replies, maker=DIRECT | {"files": ["answer", "README.md"]})
    assert "more backticks" in finished["attempts"][0]["reason"]
    assert repo.read("loopeng/fix", "README.md") == f"{page}More."


@pytest.mark.parametrize(
    ("reply", "is_unclear"),
    [
        ("```markdown\nIntro\n```\nmake\n```\nEnd\n```", True),
        ("R.md\n```\n```sh\nmake\n```\nIt prints:\n```\nok\n```\nEnd\n```", True),
        ("R.md\n````\nIntro\n````\nI took this out:\n```\nmake\n```", False),
        ("```\nIntro\n```\nThen run:\n```sh\nmake\n```", False),
    ],
)
def test_a_fence_that_could_open_as_well_as_close_is_noticed(reply, is_unclear):
    assert bool(read_reply(reply, ["R.md"]).ambiguous) == is_unclear


def test_only_the_named_files_are_written_and_they_may_be_new(run, repo):
    reply = "answer\n```\nright\n```\nother\n```\nx\n```\n**docs/new.md**:\n```\nnew\n```"
    run({"content": reply}, maker=DIRECT | {"files": ["answer", "./docs/new.md"]})
    assert repo.changed("loopeng/fix") == ["answer", "docs/new.md"]


def test_a_link_out_of_the_repository_is_not_read(run, repo, model, tmp_path):
    (tmp_path / "theirs").write_text("private")
    (repo.path / "link").symlink_to(tmp_path / "theirs")
    assert "outside" in run(maker=DIRECT | {"files": "link"}, expect="blocked")["reason"]
    assert model.requests == []


def test_with_no_files_the_reply_is_the_report(run):
    maker = {"model": "scripted", "style": "direct"}
    assert run(DONE, maker=maker, level="L1", gate=None, expect="reported")["report"] == "Done."


@pytest.mark.parametrize(
    "reply",
    [
        "```python\nthe file\n```\nUse it so:\n```\nf()\n```",
        "Here is `a.py`:\r\n\r\n```\r\nthe file\r\n```\r\n```\r\na much longer example\r\n```",
        "```python title=a.py\nthe file\n```  \ndata.py\n```\nsomething else\n```",
    ],
)
def test_the_file_is_found_as_models_write_it(reply):
    assert read_reply(reply, ["a.py"]).texts == {"a.py": "the file\n"}


@given(st.lists(st.text("a`\n ").map("x{}\n".format), min_size=2, max_size=2))
def test_any_content_comes_back_as_it_was_shown(texts):
    files = dict(zip(["a.py", "src/a.py"], texts, strict=True))
    reply = "\n".join(f"{path}\n{fenced(text)}" for path, text in files.items())
    assert read_reply(reply, list(files)).texts == files


def test_a_file_keeps_a_block_inside_it():
    page = "# Shop\n```sh\nmake\n```\nThat is all.\n"
    assert read_reply(f"```markdown\n{page}```", ["README.md"]).texts == {"README.md": page}
    assert read_reply(f"```markdown\n{page}", ["README.md"]).texts == {}


@pytest.mark.parametrize("above", ["", "a.py\n", "Here is a.py:\n"])
def test_an_example_that_names_the_file_is_not_the_file(above):
    reply = f"{above}```\nprint('the whole file')\n```\nTo try `a.py`:\n```sh\npython a.py\n```"
    assert read_reply(reply, ["a.py"]).texts == {"a.py": "print('the whole file')\n"}


@pytest.mark.parametrize(
    ("style", "answer", "reason"),
    [
        ({"style": "direct"}, {"content": "1. the", "finish_reason": "length"}, "cut off"),
        ({"style": "direct"}, {"content": " "}, "empty"),
        ({"style": "direct"}, {"content": "No.", "finish_reason": "content_filter"}, "filter"),
        ({}, {"content": ""}, "empty"),
        ({}, {"content": "No.", "finish_reason": "content_filter"}, "filter"),
    ],
)
def test_a_reply_that_is_not_a_full_report_fails(run, style, answer, reason):
    keys = {"maker": {"model": "scripted", **style}, "level": "L1", "gate": None, "attempts": 1}
    assert reason in run(answer, expect="rejected", **keys)["reason"]
