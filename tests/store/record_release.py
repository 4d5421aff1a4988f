"""Records what a released version stores and prints, for `test_upgrade.py`.

    python -m tests.store.record_release SCHEMA COMMAND...

COMMAND starts that version's `loopeng`. Run this once for each released schema.
"""

import contextlib
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from loopeng.cli.demo.scripted import scripted_model, tool
from tests.support.models import DONE, PRICE, Model
from tests.support.programs import need
from tests.support.repos import Repository, loop_text
from tests.support.servers import Postgres

RELEASED = Path(__file__).with_name("released")
FOLDER = "@FOLDER@"  # stands for the folder that holds the repository


def _loop(name, **keys):
    return loop_text(**{"maker": f"echo yes > {name}", "gate": {"made": f"test -e {name}"}, **keys})


LOOPS = {name: _loop(name) for name in ("merged", "closed", "open", "queued", "paused")} | {
    "landed": _loop("landed", level="L3", allow={"paths": ["landed"]}),
    "rejected": _loop("rejected", maker="echo no > other", attempts=2),
    "paid": _loop("paid", maker={"model": "scripted"}, level="L1"),
}


def _use(loopeng, folder, model_url):
    """Leaves a change in each state, a queued run, a pause and a memory. Returns what is shown."""
    model = {"model": "openai/scripted", "api_base": model_url, "price": PRICE}
    fleet = {"repos": {"shop": {"url": "shop", "max_level": "L3", "owner": "payments"}}}
    fleet |= {"models": {"scripted": model}, "operators": {"dana": "DANA_TOKEN"}}
    (folder / "fleet.yml").write_text(json.dumps(fleet))
    loopeng("migrate")
    loopeng("apply", folder / "fleet.yml")
    loopeng("promote", "shop/landed", "L3", "--force", "--why", "a trial")
    loopeng("approve", loopeng("run", "merged")[0]["id"])
    loopeng("reject", loopeng("run", "closed")[0]["id"], "--why", "not wanted: é")
    for name in ("landed", "rejected", "paid", "open"):
        loopeng("run", name)
    loopeng("trigger", "shop/queued")
    loopeng("pause", "shop/paused")
    asked = [["runs"], ["inbox"], ["memory", "shop/closed"]]
    asked += [["show", run["id"]] for run in loopeng("runs")]
    return [{"command": command, "output": loopeng(*command)} for command in asked]


def _record(program, url, dump):
    model = Model()
    model.answers = [tool("bash", command="echo yes > paid"), DONE]
    with tempfile.TemporaryDirectory() as name, scripted_model(model) as model_url:
        folder = Path(name)
        repo = Repository(folder / "shop")
        repo.commit({f".loopeng/loops/{name}.md": text for name, text in LOOPS.items()})
        env = os.environ | {"LOOPENG_HOME": str(folder / "home"), "LOOPENG_DATABASE_URL": url}
        env |= {"LOGNAME": "operator", "LOOPENG_SANDBOX": "none", "no_proxy": "127.0.0.1"}

        def loopeng(*args):
            command = [*program, *map(str, args), "--json"]
            done = subprocess.run(command, cwd=repo.path, env=env, stdout=subprocess.PIPE)
            return [json.loads(line) for line in done.stdout.splitlines()]

        recorded = {
            "shown": _use(loopeng, folder, model_url),
            "git": repo.git("fast-export", "--all").splitlines(),
            "sql": dump(folder).splitlines(),
        }
    return json.dumps(recorded, indent=0, ensure_ascii=False).replace(name, FOLDER) + "\n"


def _dump_sqlite(folder):
    with contextlib.closing(sqlite3.connect(folder / "home/loopeng.db")) as db:
        return "\n".join(db.iterdump())


def _dump_postgres(url):
    command = [need("initdb").resolve().with_name("pg_dump"), "--inserts", "--no-owner", url]
    return re.sub(r"(?m)^(--|(-- |\\|SET ).*)\n", "", subprocess.check_output(command, text=True))


if __name__ == "__main__":
    schema, *program = sys.argv[1:]
    (RELEASED / f"{schema}-sqlite.json").write_text(_record(program, "", _dump_sqlite))
    with Postgres() as server:
        url = server.new_database()
        recorded = _record(program, url, lambda _: _dump_postgres(url))
    (RELEASED / f"{schema}-postgres.json").write_text(recorded)
