"""The dashboard against the models that Grafana generates from its own schemas."""

import json
import typing
from enum import Enum
from itertools import combinations, product

import pytest

from tests.deploy.support import DEPLOY

plugins = pytest.importorskip("grafana_foundation_sdk.cog.plugins")
models = pytest.importorskip("grafana_foundation_sdk.models.dashboard")
encoder = pytest.importorskip("grafana_foundation_sdk.cog.encoder")

TEXT = (DEPLOY / "grafana/dashboards/freespeed.json").read_text(encoding="utf-8")


def validate(text):
    """The SDK drops what it does not know and checks no value, so both are checked here."""
    plugins.register_default_plugins()
    dashboard = models.Dashboard.from_json(json.loads(text))
    assert_kept(json.loads(text), json.loads(encoder.JSONEncoder().encode(dashboard)))
    assert_typed(dashboard)
    assert all(hasattr(panel.options, "to_json") for panel in dashboard.panels), "unknown panel"


def assert_kept(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() <= theirs.keys()
        for key, value in ours.items():
            assert_kept(value, theirs[key])
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_kept(*pair)
    else:
        assert ours == theirs


def assert_typed(model):
    if isinstance(model, list | dict):
        for item in model.values() if isinstance(model, dict) else model:
            assert_typed(item)
    elif hasattr(model, "to_json"):
        hints = typing.get_type_hints(type(model).__init__)
        for name in hints.keys() & vars(model).keys():
            value = getattr(model, name)
            assert fits(value, hints[name]), f"{type(model).__name__}.{name} is {value!r}"
            assert_typed(value)


def fits(value, hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Union:
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if issubclass(origin or hint, Enum):
        return value in [member.value for member in hint]
    return isinstance(value, (int, float) if hint is float else origin or hint)


def test_it_fits_grafanas_schema():
    validate(TEXT)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"gridPos"', '"gridPosition"'),
        ('"legendFormat"', '"legend"'),
        ('"rowsFrame"', '"rows"'),
        ('"fillOpacity"', '"opacity"'),
        ('"displayMode": "list"', '"displayMode": "lists"'),
        ('"format": "heatmap"', '"format": "heat"'),
        ('"type": "stat"', '"type": "statistic"'),
        ('"lineWidth": 2', '"lineWidth": "2"'),
    ],
)
def test_a_mistake_would_be_found(right, wrong):
    with pytest.raises(AssertionError):
        validate(TEXT.replace(right, wrong))


def test_panels_follow_the_selected_robot_and_do_not_overlap():
    panels = json.loads(TEXT)["panels"]
    for target in (target for panel in panels for target in panel["targets"]):
        assert target["expr"].count("freespeed_") == target["expr"].count('robot="$robot"') > 0
    cells = [
        set(product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"])))
        for at in (panel["gridPos"] for panel in panels)
    ]
    assert not any(one & other for one, other in combinations(cells, 2))
