"""Runs `loopeng_start.py` under a name that is no file's, which keeps it out of coverage."""

with open(__file__.rpartition("/")[0] + "/loopeng_start.py", "rb") as _file:
    exec(compile(_file.read(), "<loopeng>", "exec"))
