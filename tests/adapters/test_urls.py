import sys
import textwrap

import numpy as np
import pytest

from freespeed.adapters import open_policy
from freespeed.errors import FreeSpeedError, MissingExtraError
from tests.adapters.common import LAYOUT, connected, fails


@pytest.fixture
def own_policy(tmp_path, monkeypatch):
    source = """
        import numpy as np

        class Constant:
            def __init__(self, layout, value="0", api_key=None):
                self.chunk, self.key = np.full((2, layout.width), float(value)), api_key
            def connect(self): return {"key": self.key}
            def infer(self, observation): return self.chunk * observation["gain"]
            def reset(self): raise ConnectionResetError(f"lost {self.key}")
            def close(self): raise OSError("already broken")
    """
    (tmp_path / "own_policy.py").write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.usefixtures("own_policy")
@pytest.mark.parametrize(
    ("url", "match"),
    [
        ("localhost:8000", "must start with one of openpi://"),
        ("ws://localhost?key=hunter2", "must start with one of"),
        ("openpi://me:hunter2@localhost", "FREESPEED_POLICY_API_KEY"),
        ("openpi://", "needs a host"),
        ("openpi://[::1", "host is not valid"),
        ("openpi://localhost:hunter2", "port must be"),
        ("openpi://localhost:0", "port must be"),
        (
            "openpi://localhost?ca=hunter2",
            "no option 'ca'; it has first_timeout, gripper, nest, rename",
        ),
        ("openpi://localhost?nest", "name=value"),
        ("openpi://localhost?nest=a&nest=b", "given once"),
        ("openpi://localhost?first_timeout=nan", "number of seconds"),
        ("openpi://localhost?first_timeout=soon", "number of seconds"),
        ("openpi://localhost?rename=a", "old:new"),
        ("openpi://localhost?rename=a:c,b:c", "one key twice"),
        ("openpis://localhost?ca=/missing.pem", "cannot load the CA file"),
        ("gr00t://localhost?version=2", "1.5 or 1.6 or 1.7"),
        ("gr00t://localhost?actions=x,x", "twice"),
        ("gr00t://localhost/act", "no path"),
        ("lerobot://localhost", "name the deployment"),
        ("lerobot://localhost/*", "name the deployment"),
        ("python://own_policy", "module:factory"),
        ("python://no_such_module:f", "No module named"),
        ("python://own_policy:Constant?size=1", "it has first_timeout, gripper, rename, value"),
        ("python://own_policy:Constant?value=x", "could not convert"),
        ("python://copy:copy", r"no connect\(\) method"),
    ],
)
def test_a_bad_url_is_refused_in_one_line_without_its_secrets(url, match):
    with pytest.raises(FreeSpeedError, match=match) as caught:
        open_policy(url, LAYOUT)
    assert "hunter2" not in str(caught.value)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    ("url", "arguments", "match"),
    [
        ("http://localhost", {"api_key": "key\n"}, "printable ASCII"),
        ("http://localhost", {"timeout": 0}, "policy timeout"),
        ("lerobot://localhost/arm", {"api_key": "key"}, "has no API key"),
    ],
)
def test_bad_arguments_are_refused(url, arguments, match):
    with pytest.raises(FreeSpeedError, match=match):
        open_policy(url, LAYOUT, **arguments)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "freespeed.adapters.gr00t", raising=False)
    monkeypatch.setitem(sys.modules, "zmq", None)
    with pytest.raises(MissingExtraError, match=r"\[gr00t\]"):
        open_policy("gr00t://localhost", LAYOUT)


@pytest.mark.usefixtures("own_policy")
def test_a_users_own_policy_gets_the_same_care():
    with connected("python://own_policy:Constant?value=2", api_key="hunter2") as client:
        np.testing.assert_array_equal(client.infer({"gain": np.array(3)}), np.full((2, 3), 6))
        with fails("server_error", "KeyError: 'gain'"):
            client.infer({})
        assert client.connect() == {"key": "hunter2"}
        with fails("unreachable", r"lost \*\*\*$"):
            client.reset()
