"""Writes docs/reference from the code: `make reference`."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer

from loopeng.cli.main import app
from loopeng.cli.reference.examples import EXAMPLES
from loopeng.cli.reference.schema import FILES, defaults_of, meanings
from loopeng.domain.schema import Section

FOLDER = Path(__file__).parents[1] / "docs/reference"
_NOTE = "Made from the code by `make reference`."
_GUIDES = {"loop": "[Loops](loops.md)", "fleet": "[The fleet](fleet.md)"}


def pages() -> dict[str, str]:
    made = {f"{file}-file.md": _file_page(file) for file in FILES}
    return {
        name: "\n".join([*lines, ""])
        for name, lines in (made | {"commands.md": _commands()}).items()
    }


def _file_page(file: str) -> Iterator[str]:
    yield f"# The {file} file's keys\n\n{_NOTE} {_GUIDES[file]} explains them, and"
    yield f"`loopeng schema {file}` gives them to an editor. One value will do for a list.\n"
    yield "| key | default | meaning |\n|---|---|---|"
    yield from _rows(FILES[file], "")


def _rows(section: type[Section], above: str) -> Iterator[str]:
    for key, field in section.model_fields.items():
        parts = list(_parts(field.annotation))
        inner = next(
            (part for part in parts if inspect.isclass(part) and issubclass(part, Section)), None
        )
        name = above + key + (".NAME" if dict in parts else "[]" if tuple in parts else "")
        default = defaults_of(section).get(key)
        shown = f"`{str(default).lower() if isinstance(default, bool) else default}`" * (
            default is not None
        )
        notes = [meanings()[section.__name__][key]]
        if words := [
            f"`{word}`" for part in parts if get_origin(part) is Literal for word in get_args(part)
        ]:
            notes.append(f"One of {', '.join(words)}." * (len(words) > 1))
        if inner and inner.SHORTHAND:
            notes.append(f"A bare value is its `{inner.SHORTHAND}`.")
        meaning = " ".join(filter(None, notes))
        yield f"| `{name}` | {'required' if field.is_required() else shown} | {meaning} |"
        yield from _rows(inner, f"{name}.") if inner else ()


def _parts(annotation: Any) -> Iterator[Any]:
    yield from (annotation, get_origin(annotation))
    for part in get_args(annotation):
        yield from _parts(part)


def _commands() -> Iterator[str]:
    yield f"# The commands\n\n{_NOTE} Each takes `--json`."
    yield "[Commands](cli.md) has the outcomes, the exit statuses and the JSON."
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        usage = " ".join(
            [
                "loopeng",
                name,
                *(one.metavar if one.required else f"[{one.metavar}]" for one in arguments),
            ]
        )
        yield f"\n## `{usage}`\n\n{inspect.cleandoc(command.help)}\n"
        options = [one for one in command.params if one not in arguments and one.name != "json"]
        for option in options:
            flag = " ".join(filter(None, (option.opts[0], option.metavar)))
            default = f" Default: `{option.default}`." if option.default else ""
            yield f"- `{flag}`: {option.help}{default}"
        yield "\n" * bool(options) + "```sh"
        yield from (f"loopeng {words}" for words in EXAMPLES[name])
        yield "```"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for page, text in pages().items():
        (FOLDER / page).write_text(text, encoding="utf-8")
