"""The maker for `style: direct`: one reply, with no tools, that rewrites the named files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loopeng.agents import prompts
from loopeng.agents.conversation import ContextFull, Conversation
from loopeng.agents.maker import AttemptContext, MakerResult
from loopeng.agents.model_maker import ModelMaker, read_agents_md
from loopeng.agents.provider import Provider
from loopeng.agents.text_file import TextFile
from loopeng.domain.errors import Invalid
from loopeng.domain.run import GaveUp
from loopeng.domain.text import some
from loopeng.workspace.environment import Environment

_FENCE = re.compile(r"^ {0,3}(`{3,})([^`\n]*)$", re.M)
_MARKDOWN = (".md", ".mdx", ".markdown")


@dataclass(frozen=True)
class Rewrite:
    texts: dict[str, str]
    remarks: str
    ambiguous: set[str]  # files whose closing fence may instead open a block inside the file


class Direct(ModelMaker):
    def __init__(self, provider: Provider, paths: Sequence[str]) -> None:
        super().__init__(provider)
        self._paths = paths

    def make(self, attempt: AttemptContext, environment: Environment) -> MakerResult:
        worktree = attempt.worktree
        files = {path: _open(attempt, path) for path in self._paths}
        chat = Conversation(self._provider, "maker", attempt.records, worktree.deadline)
        agents_md = read_agents_md(worktree.base_tree)
        question = prompts.render("direct", task=attempt.prompt, files=files, agents_md=agents_md)
        chat.add("user", question)
        try:
            reply = chat.ask()
        except ContextFull:
            raise GaveUp("the task and its files do not fit in the model's context") from None
        if reply.declined:
            raise GaveUp(reply.declined)
        if reply.is_malformed:
            raise GaveUp("the provider says that the reply is broken")
        if not files:
            if reply.truncated or not reply.text.strip():
                raise GaveUp(f"the report was {'cut off' if reply.truncated else 'empty'}")
            return MakerResult(reply.text)
        rewrite = read_reply(reply.text, self._paths)
        if reply.truncated and len(rewrite.texts) < len(files):
            raise GaveUp("the reply was cut off before it had given every file")
        for path, text in rewrite.texts.items():
            has_fences = path.lower().endswith(_MARKDOWN) or _FENCE.search(files[path].text)
            if path in rewrite.ambiguous and has_fences:
                raise GaveUp(f"where {path} ends is unclear; fence it with more backticks")
            files[path].write(text)
        if not rewrite.texts:
            return MakerResult(reply.text, "its reply had no file in a fenced block")
        return MakerResult(rewrite.remarks or f"Rewrote {some(list(rewrite.texts))}.")


def read_reply(reply: str, paths: Sequence[str]) -> Rewrite:
    """Returns the files in a reply. Each code block is named on its fence or the line above.

    Small models often name no file and add an example. If only one file was asked for, the longest
    block is then taken as that file.
    """
    reply, texts, remarks, start = reply.replace("\r\n", "\n"), {}, [], 0
    blocks = list(_blocks(reply))
    ambiguous, last, outer = set(), paths[0] if len(paths) == 1 else None, None
    for opening, closing in blocks:
        before, _, above = reply[start : opening.start()].rstrip().rpartition("\n")
        path = _named(opening[2], paths) or _named(above, paths)
        # After the file itself, a sentence such as "To try a.py:" introduces an example.
        is_example = len(re.findall(r"\S*\w\S*", above)) > 1 and not _named(opening[2], paths)
        if path and not (is_example and (path in texts or (start and len(paths) == 1))):
            texts[path] = _between(opening, closing)
            last, outer = path, opening[1]
        elif last and opening[0].strip() == outer:
            ambiguous.add(last)
        else:
            outer = outer or opening[1]
        remarks += [before] if _named(above, paths) else [before, above]
        start = closing.end()
    if blocks and not texts and len(paths) == 1:
        texts[paths[0]] = max((_between(*block) for block in blocks), key=len)
    message = "\n".join(filter(None, map(str.strip, [*remarks, reply[start:]])))
    return Rewrite(texts, message, ambiguous)


def _blocks(reply: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """Yields the opening and closing fence of each outer code block."""
    # Models nest fences of equal length, so a fence that names a language always opens a block.
    opened: list[re.Match[str]] = []
    for fence in _FENCE.finditer(reply):
        if opened and len(fence[1]) < len(opened[0][1]):
            continue
        if not opened or fence[2].strip():
            opened.append(fence)
        elif (opening := opened.pop()) and not opened:
            yield opening, fence


def _between(opening: re.Match[str], closing: re.Match[str]) -> str:
    return opening.string[opening.end() + 1 : closing.start()]


def _named(line: str, paths: Sequence[str]) -> str | None:
    whole = (path for path in paths if re.search(rf"(?<![\w/.-])(\./)?{re.escape(path)}\W*$", line))
    return max(whole, key=len, default=None)


def _open(attempt: AttemptContext, path: str) -> TextFile:
    try:
        return TextFile(attempt.worktree.path / path, attempt.worktree.path)
    except (ValueError, OSError) as error:
        raise Invalid(f"`files` names {path}, but {error}; fix the loop file") from None
