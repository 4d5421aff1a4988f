"""Each text here crashes the process if tree-sitter gets it as it is."""

from types import SimpleNamespace

import pytest

from loopeng.domain import shell, syntax


@pytest.mark.parametrize("language", ["bash", "python", "rust"])
@pytest.mark.parametrize("character", ["é".encode(), b"\xff"])
def test_the_time_can_run_out_in_the_middle_of_a_character(monkeypatch, language, character):
    clock = iter([0, 0])
    monkeypatch.setattr(syntax, "time", SimpleNamespace(thread_time=lambda: next(clock, 9)))
    source = b"a" * 1023 + character * 9
    assert syntax.stopped_early(syntax.parse(language, source), source)


def test_a_shell_command_may_have_any_character():
    [command] = shell.parse("echo é {\U0010fff0").named_children
    assert shell.words(command, {}) == ["echo", "é", "{\U0010fff0"]


@pytest.mark.parametrize("space", [" ", " \\\n"])
def test_python_that_is_nested_too_deeply_is_not_parsed(space):
    source = ("".join(f"{space * n}if a:\n" for n in range(600)) + space * 600 + '"a"\n').encode()
    assert syntax.stopped_early(syntax.parse("python", source), source)


@pytest.mark.parametrize(("length", "number"), [(1019, 1), (7, 100)])
def test_ruby_with_too_much_in_heredoc_names_is_not_parsed(length, number):
    source = f"f({','.join(['<<' + 'A' * length] * number)})\ntext\n".encode()
    assert syntax.stopped_early(syntax.parse("ruby", source), source)
