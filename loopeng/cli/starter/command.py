"""The `init` command: lists the catalogue, or writes one loop and prints the next steps."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

from loopeng.cli import terminal
from loopeng.cli.starter import catalogue
from loopeng.cli.starter.catalogue import ENTRIES, MODELS, Entry
from loopeng.cli.starter.project import Project
from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.text import some

FIRST = "health"

Step = tuple[str, list[str]]  # a sentence, and the commands to type


def init(name: str | None, model: str | None, wants_list: bool, as_json: bool) -> None:
    if wants_list and (name or model):
        raise Invalid("--list cannot be used with NAME or --model; remove one of them")
    if wants_list:
        _list(as_json)
    else:
        _add(catalogue.entry(name or FIRST), model, as_json)


def _list(as_json: bool) -> None:
    try:
        project = Project.around(Path.cwd())
    except Invalid as problem:
        terminal.warn(str(problem))
        project = None
    listed = [(entry, project and entry.lacks(project)) for entry in ENTRIES.values()]
    if as_json:
        keys = ("name", "about", "level", "model", "forge")
        rows = ({key: getattr(entry, key) for key in keys} | {"lacks": x} for entry, x in listed)
        terminal.emit(*rows)
        return
    cells: list[list[terminal.Span]] = [
        [(entry.name, "dim" if lacks else "bold"), entry.level, _needs(entry), entry.about]
        for entry, lacks in listed
    ]
    terminal.table(("loop", "level", "needs", "what it does"), cells)
    terminal.say()
    for entry, lacks in listed:
        if lacks:
            terminal.say((f"{entry.name} cannot work here: {lacks}.", "dim"))
    terminal.say("Add one with `loopeng init NAME`.")


def _needs(entry: Entry) -> str:
    model = {"none": "", "fallback": "model, to fix", "needed": "model"}[entry.model]
    return ", ".join(filter(None, (model, "forge" if entry.forge else ""))) or "nothing"


def _add(entry: Entry, asked: str | None, as_json: bool) -> None:
    project, model = Project.around(Path.cwd()), _model(entry, asked)
    below = some(project.others, " or ")
    if lacks := entry.lacks(project):
        remedy = f"run `loopeng init` in {below}" if below else "add that"
        problem = f"{entry.name} cannot work here: {lacks}"
        raise ActionRequired(f"{problem}; {remedy}, or choose another loop")
    path = _write(entry.render(project, model), project.top)
    for program in (one.program for one in project.toolchains if not shutil.which(one.program)):
        terminal.warn(f"{program} is not on PATH; install it before the loop runs")
    if below:
        terminal.warn(f"for the project in {below}, delete {path} and run `loopeng init` there")
    for error in project.read_errors if entry.runs_tests else ():
        terminal.warn(f"a file was not searched for services: {error}")
    proposed = project.services if entry.runs_tests else []
    notes = [service.reason for service in proposed]
    notes += project.registries.advice if "upgrade" in entry.needs else ()
    found = {"setup": project.command("setup"), **project.checks} if project.toolchains else {}
    steps = _next_steps(entry, project, path, has_own_model=bool(asked))
    if as_json:
        written = {"file": path, "loop": entry.name, "level": entry.level, "commands": found}
        on = [one.name for one in proposed if not one.why_disabled]
        typed = [line for _, lines in steps for line in lines]
        used = None if entry.model == "none" else model
        terminal.emit({**written, "services": on, "notes": notes, "model": used, "next": typed})
        return
    if found:
        terminal.table(("found", "command"), ([role, str(run)] for role, run in found.items()))
    else:
        terminal.say("Found no Python, Node, Go or Rust project here. Add your commands by hand.")
    using = "no model" if entry.model == "none" else model
    terminal.say("\n", ("✓ ", "green"), f"Wrote {path}: {entry.level}, with {using}.")
    for note in notes:
        terminal.say(note)
    for sentence, lines in steps:
        terminal.say("\n", sentence)
        for line in lines:
            terminal.say("  ", (line, "bold"))


def _model(entry: Entry, asked: str | None) -> str:
    if asked is None:
        return MODELS[next((key for key in MODELS if os.environ.get(key)), next(iter(MODELS)))]
    if entry.model == "none":
        raise Invalid(f"{entry.name} uses no model; drop --model, or see `loopeng init --list`")
    if not asked.strip() or not asked.isprintable():
        example = next(iter(MODELS.values()))
        raise Invalid(f"--model: {asked!r} is not a model name; give one such as {example}")
    return asked.strip()


def _write(file: LoopFile, top: Path) -> str:
    """Writes a new loop file, and returns its path relative to the current folder."""
    file.parse()
    path = top / file.path
    shown = os.path.relpath(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as new:
            new.write(file.text)
    except FileExistsError:
        raise ActionRequired(
            f"{shown} already exists, and was not changed; run it with "
            f"`loopeng run {file.name}`, or see the others with `loopeng init --list`"
        ) from None
    return shown


def _next_steps(entry: Entry, project: Project, path: str, has_own_model: bool) -> list[Step]:
    steps: list[Step] = [(entry.first, [])] if entry.first else []
    if entry.model == "needed" and not (has_own_model or any(map(os.environ.get, MODELS))):
        key = next(iter(MODELS))
        steps.append(("Set a key, or name another provider's model there:", [f"export {key}=..."]))
    file = shlex.quote(path)
    verb = "chore: add" if project.uses_conventional_commits else "Add"
    commit = [f"git add {file}", f"git commit -m '{verb} the loop {entry.name}' {file}"]
    if entry.forge:
        forge = "Add a `forge` to a fleet file (docs/how-to/connect-a-forge.md), and start it:"
        publish = "Commit it and push:", [*commit, "git push"]
        return [*steps, publish, (forge, ["loopeng up --fleet fleet.yml"])]
    # Use the same name as `run` does, if a fleet file allows it, so the loop keeps its history.
    name = re.sub(r"[^\w .-]", "", project.top.name).strip(" .-")[:100] or "mine"
    # With no `branch`, the loop would work on whichever branch is checked out when it runs.
    place = {"url": str(project.top), "branch": project.branch}
    repos = {"repos": {name: {key: value for key, value in place.items() if value}}}
    content = shlex.quote(json.dumps(repos, ensure_ascii=False))
    fleet = shlex.quote(os.path.relpath(project.top.parent / f"{name}-fleet.yml"))
    serve = [f"printf '%s\\n' {content} > {fleet}", f"loopeng up --fleet {fleet}"]
    once = "Commit it, and run it once:", [*commit, f"loopeng run {entry.name}"]
    return [
        *steps,
        ("Commit it:", commit) if entry.follows else once,
        ("To run it automatically (if you have a fleet file, add the repository there):", serve),
        ("To see the other loops:", ["loopeng init --list"]),
    ]
