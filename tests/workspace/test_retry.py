import pytest

from loopeng.workspace.retry import retry


def failing(*errors):
    waiting = list(errors)

    def call():
        if waiting:
            raise waiting.pop(0)
        return "done"

    return call


def test_it_waits_each_pause_in_turn_until_the_call_works():
    slept = []
    assert retry(failing(OSError(), OSError()), OSError, [1, 2, 3], slept.append) == "done"
    assert slept == [1, 2]


def test_the_last_error_is_raised_when_the_pauses_end():
    slept = []
    with pytest.raises(OSError, match="second"):
        retry(failing(OSError("first"), OSError("second")), OSError, [1], slept.append)
    assert slept == [1]


def test_another_kind_of_error_is_raised_at_once():
    with pytest.raises(KeyError):
        retry(failing(KeyError()), OSError, [1], pytest.fail)


def test_a_function_chooses_the_pause_from_the_error_or_gives_up():
    slept = []
    call = failing(KeyError(0), KeyError(7), KeyError(None))
    with pytest.raises(KeyError, match="None"):
        retry(call, KeyError, lambda error: error.args[0], slept.append)
    assert slept == [0, 7]
