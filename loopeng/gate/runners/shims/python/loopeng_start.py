"""Starts with each Python process of a check, of any version, and then loads the project's own.

It imports nothing new, so that a process that runs no tests starts as fast as before.
"""

import os
import sys

_FOLDER = os.path.dirname(__file__)


class _UnittestWatcher:
    """An import finder that finds nothing. It loads the reporter along with `unittest`."""

    def find_spec(self, name, path=None, target=None):
        if name == "unittest.main":  # by now the rest of the package can be imported
            try:
                with open(os.path.join(_FOLDER, "loopeng_unittest.py"), "rb") as file:
                    exec(compile(file.read(), "<loopeng>", "exec"), {"__name__": "loopeng"})
            except Exception:  # the tests must run even in a Python that the reporter does not fit
                pass


def _load_next_sitecustomize():
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if "PYTEST_CURRENT_TEST" in os.environ or "LOOPENG_TESTS" not in os.environ:
    # A test started this process, so a pytest in it does not run the project's own tests.
    _options = os.environ.get("PYTEST_ADDOPTS", "")
    if os.environ.get("LOOPENG_PYTEST", "\0") in _options:
        os.environ["PYTEST_ADDOPTS"] = _options.replace(os.environ["LOOPENG_PYTEST"], "")
elif sys.version_info[0] > 2:
    sys.meta_path.insert(0, _UnittestWatcher())
if __name__ == "sitecustomize":
    _load_next_sitecustomize()
