"""`retime`, `play` and `tail` on recordings, and recordings as people save them."""

import csv
import io
import subprocess

import numpy as np
import pytest

import freespeed
from freespeed.data.episodes import Choice, read_recording
from freespeed.data.store import DataError
from freespeed.engine.offline import retime_recording
from freespeed.motion.checks import check_chunk
from freespeed.motion.profile_files import load_profile, validate_profile
from freespeed.motion.space import Space
from freespeed.tables import write_table
from freespeed_client import OperatorClient
from tests.support import FREESPEED, error_of, eventually, recording, run, scrape

LIBERO = freespeed.load_profile("libero")
ROWS = np.round(np.random.default_rng(0).uniform(-1, 1, (12, 7)), 3)
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
CLEAN = "dx,dy,dz,rx,ry,rz,gripper\n" + BODY
REAL = {"libero": "libero", "aloha": "aloha"} | {
    f"{family}-{number}": family
    for family in ("droid-joints", "droid-pose", "droid-velocity", "pusht")
    for number in (1, 2, 3)
}


def read_table(path, profile):
    return read_recording(path, Space(profile), Choice())


def read(tmp_path, text, profile=LIBERO):
    (tmp_path / "a.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(tmp_path / "a.csv", profile)


def agile(name):
    """The fields of a recording's profile, without the limits that people's commands exceed."""
    fields = load_profile(REAL[name]).fields()
    for group in fields["groups"]:
        group.pop("max_acceleration", None), group.pop("max_jerk", None)
    return fields


def real(name):
    return np.loadtxt(recording(name), delimiter=",", skiprows=1)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        BODY,
        "\ufeff" + BODY,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", "),
        CLEAN.replace("-", "−"),
        "# saved by numpy\n" + BODY.replace(",", " "),
        "Episode 3; left arm, take 2\n\n" + CLEAN,
        "Episode,3\n" + BODY,
        CLEAN.replace("\n", "\n\n,,,,,,\n"),
        CLEAN.replace("\n", ",\n"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        "".join(",".join(f'"{v}"'.replace(".", ",") for v in row) + "\n" for row in ROWS),
        "0,1,2,3,4,5,6\n" + BODY,
        "task," + CLEAN.replace("\n", ',\n"pick\nup",', 12).replace(",\n", "\n", 5),
    ],
)
def test_saved_another_way(tmp_path, text):
    assert (read(tmp_path, text) == ROWS).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (CLEAN + "1,2,,4,5,6,7", "line 14, column 3: the cell is empty"),
        (",2,3,4,5,6,7\n" + BODY, "line 1, column 1: the cell is empty"),
        ("x,2,3,4,5,6,7\n" + BODY, "line 1, column 1: 'x' is not a finite number"),
        (CLEAN + "#N/A,2,3,4,5,6,7", "line 14, column 1: '#N/A'"),
        (CLEAN + "1,2,3,4,5,6,NaN", "line 14, column 7: 'NaN'"),
        ("dx,dy,dz,rx,ry,rz,gripper\n0,(1.5),0,0,0,0,1", r"column 2: '\(1.5\)' is not a finite"),
        (CLEAN + "1,2,3", "line 14 has 3 columns, but the header has 7"),
        (CLEAN.replace(",", ";") + "1,234;0;0;0;0;0;0", "one decimal mark"),
        (
            "980;0;0;0;0;0;1\n1.005;0;0;0;0;0;1",
            "line 2 has 1.005: use one decimal mark, and no thousands",
        ),
        (
            '980,0,0,0,0,0,1\n"1,005",0,0,0,0,0,1',
            "line 2 has 1,005: use one decimal mark, and no thousands",
        ),
        ("task,x,y\ngo,1,2\ngo,3,4\nTotal,4,6", "line 4 sums up the others"),
        ('x,y,task\n1,2,go\n3,4,"go\n5,6,go\n', "line 3 opens a quote that is never closed"),
        ("gripper,dx,dy,dz,rx,ry,rz\n" + BODY, "gripper in column 1"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("text", ["x,y\n2,1\n1.005,2", "x;y\n2;1\n1,005;2,25"])
def test_three_decimals_are_no_thousands_in_plain_csv_or_beside_other_decimals(tmp_path, text):
    assert read(tmp_path, text, load_profile("pusht"))[1, 0] == 1.005


def test_npy_is_read_and_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", ROWS)
    assert (read_table(tmp_path / "a.npy", LIBERO) == ROWS).all()
    np.save(tmp_path / "b.npy", ROWS.astype(object))
    with pytest.raises(DataError, match="plain numbers"):
        read_table(tmp_path / "b.npy", LIBERO)


def test_a_column_name_is_never_a_formula():
    write_table(out := io.StringIO(), ["=1+1", "a,b"], [])
    assert out.getvalue() == '\'=1+1,"a,b"\n'


@pytest.mark.parametrize(
    ("actions", "rate", "message"),
    [
        ([], 1, "empty"),
        (ROWS[:, :6], 1, "width 6, but profile libero has 7"),
        ([[1, 2], [3]], 1, "all of one length"),
        (np.stack([ROWS, ROWS]), 1, r"shape \(2, 12, 7\)"),
        (ROWS * np.nan, 1, "row 0, column 0 holds NaN"),
        (ROWS, 0, "pause"),
        (ROWS, 4.5, "0.2 to 4"),
        (ROWS, None, "missing"),
    ],
)
def test_bad_input_in_process(actions, rate, message):
    with pytest.raises(ValueError, match=message):
        freespeed.retime(actions, rate, "libero")


def test_retime_never_guesses_the_profile():
    with pytest.raises(TypeError, match="profile"):
        freespeed.retime(ROWS, 0.5)


def test_retime_takes_lists_and_a_batch_axis():
    assert (freespeed.retime([ROWS.tolist()], 1, "libero").actions == ROWS).all()


@pytest.mark.parametrize("name", REAL)
def test_real_recordings(name):
    rows, profile = real(name), freespeed.load_profile(REAL[name])
    assert not check_chunk(Space(profile), rows, len(rows)).mended
    assert (retime_recording(rows, 1, validate_profile(agile(name), name)).actions == rows).all()
    for rate in (0.3, 2):
        actions = retime_recording(rows, rate, profile).actions
        columns = profile.groups[0].columns
        if profile.groups[0].targets:
            assert (actions[-1] == rows[-1]).all()
        else:
            assert actions[:, columns].sum(0) == pytest.approx(rows[:, columns].sum(0))
        assert min(rate, 1) * 0.95 < len(rows) / len(actions) <= rate


@pytest.mark.parametrize("name", ["aloha", "droid-joints-1", "droid-joints-2", "droid-joints-3"])
def test_joint_targets_gain_speed_and_still_ease_off_at_the_gripper(name):
    rows = real(name)
    fields = agile(name)
    for group in (group for group in fields["groups"] if group["kind"] == "gripper"):
        group["travel_time"] = 0.5  # Actions alone cannot show it.
    result = retime_recording(rows, 2, validate_profile(fields, name))
    assert len(rows) / len(result.actions) >= 1.4
    closing = np.flatnonzero(result.actions[:, -1] > 0.6)[0]
    assert result.strides[closing - 1 : closing + 4].max() <= 1 + 1e-9


def test_retime_command(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    options = "retime", tmp_path / "a.csv", "--profile", "libero", "--rate"
    result = run(*options, "50%", "--plot", tmp_path / "a.png")
    assert result.stdout.startswith("dx,dy,dz,drx,")
    assert (read(tmp_path, result.stdout) == retime_recording(ROWS, 0.5, LIBERO).actions).all()
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "not a rate" in error_of(run(*options, "fast"))


@pytest.mark.parametrize("name", ["libero", "aloha", "droid-pose-1", "pusht-2"])
def test_play_and_tail_through_changes_of_rate_and_a_pause(serve, stack, tmp_path, name):
    served, rows = serve("--profile", REAL[name]), real(name)[:90]
    np.save(tmp_path / "a.npy", rows)
    operator = stack.enter_context(OperatorClient(served.address))

    def start(*arguments, **options):
        process = subprocess.Popen([*FREESPEED, *arguments, "--address", served.address], **options)
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    start("tail", stdout=stack.enter_context((tmp_path / "out.csv").open("w")))
    player = start("play", tmp_path / "a.npy")
    for position, rate in ((1, 0.3), (12, 0), (12, 2)):
        eventually(lambda: operator.status().source_position > position)  # noqa: B023
        if operator.set_rate(rate) != rate:
            operator.resume()
        eventually(lambda: rate or operator.status().state == "paused")  # noqa: B023
    assert player.wait(60) == 0
    sent = scrape(served.metrics)["freespeed_commands_total"]

    def printed():
        lines = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()[1:-1]))
        return int(lines[-1][0]) >= sent and lines

    moves = np.array([line[3:5] + line[6:] for line in eventually(printed) if not line[5]], float)
    assert moves[moves[:, 0] == 0.3][-1, 1] <= 0.3
    assert moves[moves[:, 0] == 2][:, 1].max() > 1.2
    if name != "libero":
        assert moves[-1, 2:] == pytest.approx(rows[-1], rel=1e-5, abs=1e-6)
    elif not scrape(served.metrics)["freespeed_drivers_lost_total"]:
        assert moves[:, 2:5].sum(0) == pytest.approx(rows[:, :3].sum(0), abs=1e-3)
