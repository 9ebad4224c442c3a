import shutil
import sys

import pytest

from tests.evaluation import rail


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current directory of a user, with `rail.py` and its two profiles."""
    shutil.copy(rail.__file__, tmp_path)
    (tmp_path / "increments.toml").write_text(rail.INCREMENTS)
    (tmp_path / "targets.toml").write_text(rail.TARGETS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    sys.modules.pop("rail", None)
