import pytest

from tests.support.listener import listening


@pytest.fixture
def heard():
    """The notices to the address `heard.address`."""
    with listening() as listener:
        yield listener
