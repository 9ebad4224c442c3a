import pytest

from tests.deploy.support import Composed


@pytest.fixture
def compose(tmp_path, stack):
    """Generates the secrets, with these variables in the user's shell."""
    return lambda **variables: Composed(tmp_path, stack, **variables)
