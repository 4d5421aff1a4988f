"""`promtool test rules`, over an invented history."""

import json
import subprocess
from pathlib import Path

from tests.support.programs import need


def promtool(*args, stdin=None):
    """Runs promtool, which is installed with Prometheus."""
    argv = [need("prometheus").with_name("promtool"), *args]
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr


def from_two_replicas(history):
    return {
        series.replace("{", f'{{instance="{replica}",', 1): values
        for series, values in history.items()
        for replica in "ab"
    }


def answer(query, at, samples):
    """`samples` has the labels and the value of every series that the query must return."""
    expected = [{"labels": labels, "value": value} for labels, value in samples.items()]
    return {"expr": query, "eval_time": at, "exp_samples": expected}


def replay(history, *answers, rule_file=None, step="1m", **more):
    """A history's values are in promtool's notation: `0x9 1x4` is ten zeroes, then five ones."""
    series = [{"series": name, "values": values} for name, values in history.items()]
    test = {"interval": step, "input_series": series, "promql_expr_test": answers, **more}
    rule_files = [str(rule_file)] if rule_file else []
    file = Path("promtool.yml")
    file.write_text(
        json.dumps({"rule_files": rule_files, "evaluation_interval": step, "tests": [test]})
    )
    promtool("test", "rules", file)
