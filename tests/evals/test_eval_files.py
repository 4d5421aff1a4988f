import gzip
import json

import pytest

from loopeng.domain import stats
from loopeng.domain.errors import Invalid
from loopeng.evals import datasets
from loopeng.evals.cases import leaks
from loopeng.evals.humaneval import Exercise, find_examples
from loopeng.evals.results import Result, Results
from tests.support.cases import DOUBLE, PROBLEMS

LINES = "".join(f"{json.dumps(one)}\n" for one in PROBLEMS)
RESULT = Result(
    case="a", run="1", outcome="rejected", reason="é", cost_usd=0, leaks=False, attempts=[]
)
SAVED = {
    "gzipped": gzip.compress(LINES.encode()),
    "by Notepad": LINES.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": LINES.encode("utf-16"),
    "with blank lines": f"\n \n{LINES}".replace("}\n", "}\n\n").encode(),
    "with no last newline": LINES.strip().encode(),
    "as a list": json.dumps(PROBLEMS, indent=1).encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_cases_load_the_same_however_they_were_saved(tmp_path, how):
    (tmp_path / "cases").write_bytes(SAVED[how])
    loaded = datasets.read(tmp_path / "cases", Exercise)
    assert [one.model_dump(by_alias=True) for one in loaded] == PROBLEMS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES.encode()[:-20], "cases:3: this case is not JSON"),
        (f"{LINES}\n7".encode(), "cases:5: this is not a JSON object"),
        (f"{LINES}{LINES}".encode(), "cases:4: double is on line 1 too"),
        (f'[\n{json.dumps(DOUBLE)},\n{{"task_id": 2}}]'.encode(), "cases:3: `prompt` is missing"),
        (f"[\n{json.dumps(DOUBLE)},\n".encode(), "cases:2: the list never ends"),
        (json.dumps(DOUBLE | {"entry_point": "a b"}).encode(), "1: `entry_point` is invalid"),
        (LINES.encode() + b"caf\xe9", "cases:4: this is not UTF-8"),
        (SAVED["gzipped"][:-20], "cannot unpack"),
        (b"\n", "cases:1: the file holds no case"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_names_the_line(tmp_path, content, message):
    (tmp_path / "cases").write_bytes(content)
    with pytest.raises(Invalid, match=message):
        datasets.read(tmp_path / "cases", Exercise)


def test_a_result_cut_off_at_any_byte_does_not_affect_the_others(tmp_path):
    file = tmp_path / "results"
    Results(file).add("first", RESULT)
    whole = file.read_bytes()
    for end in range(1, len(whole) - 1, 3):
        file.write_bytes(whole + whole[:end])
        Results(file).add("later", RESULT)
        assert (Results(file).get("first"), Results(file).get("later")) == (RESULT, RESULT)


def test_a_file_that_holds_something_else_is_not_written_to(tmp_path):
    (tmp_path / "cases").write_text(LINES.strip())
    with pytest.raises(Invalid, match="cases:1: this is not an eval result"):
        Results(tmp_path / "cases")
    assert (tmp_path / "cases").read_text() == LINES.strip()


def test_examples_are_found_as_people_write_them():
    docstring = """def f(x):
    >>> f([1, (2)])
    3
    >>> round(f(")"), 2)
    0.5
    f(1) == 'a'
    * f(2) ➞ [1, 2]
    f(3) should return true.
    f(4) is large, and half(5) == 6
    """
    assert find_examples(docstring, "f") == [
        *[("f([1, (2)])", "3"), ('round(f(")"), 2)', "0.5"), ("f(1)", "'a'")],
        *[("f(2)", "[1, 2]"), ("f(3)", "True")],
    ]


def test_a_statement_leaks_if_it_quotes_new_lines_and_not_old_ones():
    change = [("total = price * amount\n", "total = price * amount\ntotal -= discount(total)\n}\n")]
    assert leaks("Add `total-=discount( total )` there.", change)
    assert not leaks("`total = price * amount` forgets the discount }", change)


@pytest.mark.parametrize(
    ("wins", "losses", "p"), [(0, 0, 1), (4, 4, 1), (6, 0, 2 / 64), (1, 9, 22 / 1024)]
)
def test_two_loops_are_compared_as_by_tossing_a_coin_for_each_difference(wins, losses, p):
    assert stats.p_value(wins, losses) == pytest.approx(p)
