"""Reading profiles, and what a mistake in one says."""

import json
import re
from pathlib import Path

import pytest
import tomli

from freespeed import load_profile
from freespeed.motion.profile_files import ProfileError, built_in_profiles
from tests.support import ROOT, error_of, run

FORMAT_1 = Path(__file__).parent / "version-1.toml"
TEXT = FORMAT_1.read_text()


def test_format_1_opens_whole():
    fields = json.loads(load_profile(FORMAT_1).json())
    assert fields == tomli.loads(TEXT)


def test_built_in_widths():
    widths = {"libero": 7, "libero-wide": 7, "calvin": 7, "bridge": 7, "droid-velocity": 8}
    widths |= {"droid-joints": 8, "droid-pose": 7, "aloha": 14, "so101": 6, "ur5": 7, "pusht": 2}
    widths |= {"gr1": 29}
    loaded = {name: load_profile(name) for name in built_in_profiles()}
    assert {name: loaded[name].width for name in widths} == widths
    assert all(profile.name == name for name, profile in loaded.items())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"velocity"', '"speed"', r"groups\[1\]\.mode: .*'offset' or 'velocity', not 'speed'"),
        (
            'kind = "opaque"',
            'kind = "lamp"',
            r"groups\[4\]\.kind: .*'gripper', 'hand', 'joints'",
        ),
        ("horizon =", "horizont =", "horizont: unknown field; use one of .*horizon"),
        ("max_jump = { per_axis", "max_jump = { axis", r"max_jump\.axis: .*per_axis, length"),
        ("max_jump = { per_axis = 0.5 }", "max_jump = 0.5", "max_jump: must be a table.*length"),
        ("max_jump = { per_axis = 0.5 }", "", r"groups\[0\]: max_jump is required"),
        ("version = 1", "version = 2", "version: must be 1"),
        ("version = 1", 'version = "1"', "version = 1, with no quotes"),
        ("version = 1", "", "version: must be 1"),
        ("hz = 30", "hz = nan", "hz: .*finite"),
        ("hz = 30", "", "hz: is required, and must be a finite number from 0.5 to 2000"),
        ("horizon = 10", "horizon = 10.5", "horizon: must be a whole number from 1 to 10000"),
        ("[0.05, 0.04]", "[0.05, inf]", r"top_step\.per_axis\[1\]: must be a finite number"),
        ("per_axis = 0.2", 'per_axis = "0.2"', "or a list of them, not '0.2'"),
        ("columns = [7]", "columns = []", "columns: must be a list of one or more, each a whole"),
        ("[4, 3, 1]", "[4, 3]", r"endpoints\[\d\]: must be a list of 3"),
        (
            "rest = [6, 7]",
            "rest = 6",
            "policy_groups: must be a table in which each field is a list",
        ),
        ('name = "mobile"', 'name = ""', "name: must be text of 1 to 200 characters"),
        ('arm = "base"', "arm = 2", r"groups\[1\]\.arm: must be text, not 2"),
        ("hz = 30", "hz = true", "hz: .*number"),
        ("length = 0.5", "length = -1", r"top_step\.length: .*greater than 0"),
        ("[0.05, 0.04]", "[0.05]", "top_step.per_axis has 1 values for 2 columns"),
        ("columns = [7]", "columns = [6]", "column 6 is used 2 times"),
        ("columns = [7]", "columns = [9]", "column 7 is used 0 times"),
        ('order = "ZYX"', 'order = "rpy"', "order of the form euler must be one of: xyx, xyz"),
        ('order = "ZYX"', 'order = "ZYZ"', "three different axes"),
        ('frame = "body"', "", "frame is required: world, body"),
        ("[0.4, 0.6]", "[0.6, 0.4]", r"must be \[low, high\]"),
        ("[0.4, 0.6]", "[0.4, 0.6]\nmax_step = { length = 1 }", "does not apply to a gripper"),
        ("[4, 3, 1]", "[3, 3, 1]", "endpoints must be"),
        ("rest = [6, 7]", "rest = [6]", "policy_groups: column 7"),
        ("columns = [7]", 'columns = [7]\nnames = ["a", "b"]', "names has 2 values for 1 columns"),
        ("columns = [7]", 'columns = [7]\nnames = ["Gripper"]', "2 columns are called 'gripper'"),
        ("hz = 30", "hz = 30 Hz", "TOML: .*line 5"),
    ],
)
def test_a_mistake_names_the_field_and_the_choices(tmp_path, old, new, message):
    assert old in TEXT
    (tmp_path / "p.toml").write_text(TEXT.replace(old, new))
    with pytest.raises(ProfileError, match=message):
        load_profile(tmp_path / "p.toml")


def test_saved_on_windows(tmp_path):
    (tmp_path / "p.toml").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_profile(tmp_path / "p.toml") == load_profile(FORMAT_1)


def test_the_manuals_example_loads(tmp_path):
    (example,) = re.findall(
        r"```toml\n(version.*?)```", (ROOT / "docs/profiles.md").read_text(), re.S
    )
    (tmp_path / "my-arm.toml").write_text(example)
    assert load_profile(tmp_path / "my-arm.toml").name == "my-arm"


def test_command(tmp_path):
    listed = [line.split()[0] for line in run("profiles").stdout.splitlines()]
    assert listed[1:] == list(built_in_profiles())
    (tmp_path / "copy.toml").write_text(run("profiles", "aloha").stdout)
    assert load_profile(tmp_path / "copy.toml") == load_profile("aloha")
    assert "libero-wide" in error_of(run("profiles", "librero"))
