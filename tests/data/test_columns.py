"""Nothing is misread: not a column, a rate, nor another profile's data."""

import subprocess

import numpy as np
import pytest

from freespeed import load_profile
from freespeed.data.episodes import Choice, read_episodes
from freespeed.data.store import DataError
from freespeed.engine.offline import check_recording
from freespeed.motion.profile_files import built_in_profiles, validate_profile
from freespeed.motion.space import Space
from tests.data.writers import NAMES, SO101, lerobot, read, so101, table
from tests.support import FREESPEED, error_of, eventually, recording, run

ROWS, COUNT = so101(), np.arange(120)
UR5 = np.column_stack((np.radians(ROWS[:, :5]), ROWS[:, 0] / 100, ROWS[:, 5] / 30))
JOINTS = np.column_stack((UR5[:, :3], UR5[:, 3] - 3, UR5[:, 3:])) + np.eye(8)[5] * 2
REAL = {"libero": "libero", "aloha": "aloha", "pi05-joints": "droid-joints"} | {
    f"{family}-{number}": family
    for family in ("droid-joints", "droid-pose", "droid-velocity", "pusht")
    for number in (1, 2, 3)
}


@pytest.fixture
def csv(tmp_path):
    return lambda names, *columns: table(tmp_path / "a.csv", names, *columns)


def behind(prefix, names=NAMES):
    return [prefix + name for name in names]


@pytest.mark.parametrize("name", built_in_profiles())
def test_a_header_is_read_by_name_in_any_order(csv, name):
    profile = load_profile(name)
    rows = np.random.default_rng(0).uniform(0, 0.01, (5, profile.width))
    names = ["force", *profile.column_names[::-1], "frame_index"]
    assert (read(csv(names, COUNT[:5], rows[:, ::-1], COUNT[:5]), name) == rows).all()


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        (behind("main_", SO101[::-1]), [ROWS[:, ::-1]]),
        ([f" {name.upper()} (deg)" for name in SO101[::-1]], [ROWS[:, ::-1]]),
        ([*behind("state."), *behind("action."), "load"], [ROWS + 1, ROWS, COUNT]),
        ([*behind("observation.state."), *NAMES], [ROWS + 1, ROWS]),
        (["load", *behind("action_", "543210")], [COUNT, ROWS[:, ::-1]]),
        (["load", *[f"action[{i}]" for i in range(6)]], [COUNT, ROWS]),
        (["", *"abcdef", "reward"], [COUNT, ROWS, COUNT]),
        (["", *"012345"], [COUNT, ROWS]),
        (["Time (ms)", *"abcdef"], [COUNT * 1000 / 30, ROWS]),
        (["# t", *NAMES[::-1]], [COUNT / 30, ROWS[:, ::-1]]),
        (["stamp", *"abcdef"], [1.7e18 + COUNT * 1e9 / 30, ROWS]),
        ([*behind("single_arm_", "01234"), "gripper"], [ROWS]),
        ([], [COUNT, ROWS]),
    ],
)
def test_the_actions_are_found_among_other_columns(csv, names, columns):
    assert (read(csv(names, *columns), "so101") == ROWS).all()


def test_columns_of_text_and_a_line_of_units_are_passed_over(tmp_path):
    lines = [f'"go; then, stop",2026-01-01T10:00:0{i / 10}Z,ep_a,{i},{5 * i},' for i in range(9)]
    (tmp_path / "a.csv").write_text("\n".join(["task,time,episode,y,x,note", ",,,px,px,", *lines]))
    assert read(tmp_path / "a.csv", "pusht").tolist() == [[5 * i, i] for i in range(9)]


@pytest.mark.parametrize(
    ("names", "columns", "message"),
    [
        (
            ["timestamp", *behind("q_", "012345")],
            [4029 + COUNT / 20, UR5[:, :6]],
            "missing: gripper",
        ),
        ([], [4029 + COUNT / 125, UR5[:, :6]], "first column rises as time or an index does"),
        ([], [COUNT / 20, UR5[:, :6]], "first column rises"),
        (["Zeit", *"abcdef"], [COUNT / 20, UR5[:, :6]], "first column rises"),
        ([*load_profile("ur5").column_names[:6], "volts"], [UR5], "missing: gripper"),
        ([*load_profile("ur5").column_names[5::-1], "jaw"], [UR5], "missing: gripper"),
        ([*behind("q", "102345"), "gripper"], [UR5], "out of order at q0"),
        ([*load_profile("ur5").column_names, "gripper"], [UR5, COUNT], "more than one column"),
        ([*behind("action_", "01234567")], [UR5, COUNT], "8 columns of actions"),
        (
            [p + name for p in ("cmd_", "seen_") for name in load_profile("ur5").column_names],
            [UR5, UR5],
            "more than once, from cmd_shoulder_pan_joint, seen_shoulder_pan_joint on",
        ),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(csv, names, columns, message):
    with pytest.raises(DataError, match=message):
        read(csv(names, *columns), "ur5")


def test_more_named_actions_than_the_profile_has_are_not_dropped(tmp_path):
    lerobot(tmp_path, "v3.0", [np.column_stack((ROWS, COUNT))], names=[*NAMES, "x.vel"])
    with pytest.raises(DataError, match="7 columns of actions"):
        read(tmp_path, "so101")
    assert (read(tmp_path, "so101", columns="0-5") == ROWS).all()


def test_key_and_columns_choose(csv):
    names = ["time", *behind("seen_", "012345"), *behind("q_", "012345"), "jaw"]
    path = csv(names, COUNT / 20, UR5[:, :6] + 1, UR5)
    for choice in ({"columns": "q_*, jaw"}, {"columns": "7-12,13"}, {"key": "q,jaw"}):
        assert (read(path, "ur5", **choice) == UR5).all()
    for columns, message in {
        "0-6": "time is a column of time, an index or a note: not an action",
        "q_*": "--columns gives 6, but profile ur5 has 7",
        "q_*,7": "a column twice",
        "8-14": "no column '8-14'; 0 to 13 are time, seen_0",
    }.items():
        with pytest.raises(DataError, match=message):
            read(path, "ur5", columns=columns)


def test_another_rate_is_an_error_with_its_ways_out(tmp_path, csv):
    lerobot(tmp_path, "v3.0", [ROWS], fps=15)
    for path in (tmp_path, csv(["timestamp", *NAMES], np.round(COUNT / 15, 2), ROWS)):
        with pytest.raises(DataError, match="15 rows a second, but profile so101 has hz = 30"):
            read(path, "so101")
        assert (read(path, "so101", hz=30) == ROWS).all()
    assert (read(tmp_path, "so101", resample=True)[1::2] == ROWS).all()


def test_a_clock_that_jitters_and_stalls_is_the_same_rate(csv):
    times = COUNT / 29 + np.random.default_rng(0).uniform(0, 0.01, 120) + 5 * (COUNT > 50)
    assert (read(csv(["t", *NAMES], times, ROWS), "so101") == ROWS).all()


@pytest.mark.parametrize(("name", "hz"), [("so101", 100), ("so101", 15), ("libero", 50)])
def test_what_tail_writes_reads_back_at_any_driver_rate(serve, stack, tmp_path, name, hz):
    rows = ROWS[:20] if name == "so101" else np.tile([0.4, 0.1, 0, 0, 0, 0.2, -1], (14, 1))
    np.save(tmp_path / "a.npy", rows)
    at, out = ("--address", serve("--profile", name).address), tmp_path / "out.csv"
    with out.open("w") as file:
        tail = stack.enter_context(
            subprocess.Popen([*FREESPEED, "tail", "--hz", str(hz), *at], stdout=file)
        )
        stack.callback(tail.kill)
    assert run("play", tmp_path / "a.npy", *at).returncode == 0
    eventually(lambda: "starved" in out.read_text().splitlines()[-1])
    tail.kill()
    back = read(out, name)
    assert len(back) == pytest.approx(len(rows), abs=2)
    if name == "so101":
        assert back[-1] == pytest.approx(rows[-1], abs=1e-3)
    elif "expired" not in out.read_text():
        assert back[:, :6].sum(0) == pytest.approx(rows[:, :6].sum(0), abs=0.02)


def test_commands_are_read_back_after_a_spreadsheet_has_had_them(tmp_path):
    lines = ["Seconds;Stride;Hold;X;Y", "0;0;starved;;", *(f"0,{i};1;;{i};5" for i in range(1, 5))]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    assert read(tmp_path / "a.csv", "pusht").tolist() == [[i, 5] for i in range(1, 5)]
    offsets = load_profile("pusht").fields()
    offsets["groups"][0]["mode"] = "offset"
    with pytest.raises(DataError, match="commands are targets"):
        read(tmp_path / "a.csv", validate_profile(offsets, "offsets"))


@pytest.mark.parametrize("command", ["retime", "calibrate", "play"])
def test_joint_targets_are_refused_as_velocities(csv, sidecar, command):
    options = {
        "retime": lambda: ("--profile", "droid-velocity", "--rate", 1),
        "calibrate": lambda: ("--profile", "droid-velocity"),
        "play": lambda: ("--address", sidecar("droid-velocity").address),
    }
    line = error_of(run(command, csv([], JOINTS), *options[command]()))
    assert line.endswith("so it holds targets, not steps. It fits profile droid-joints")


@pytest.mark.parametrize("name", REAL)
def test_a_real_recording_is_taken_by_its_own_profile_and_refused_by_others(name):
    path, own = recording(name), load_profile(REAL[name])
    assert (read(path, own) == np.loadtxt(path, delimiter=",", skiprows=1)).all()
    # These have the same kinds of columns, and so nothing tells them apart.
    alike = {"libero-wide", "calvin"} if name == "libero" else set()
    for other in set(built_in_profiles()) - {own.name} - alike:
        with pytest.raises(DataError, match=f"profile .*{own.name}"):
            read(path, other)


def test_all_real_pusht_demonstrations_are_taken():
    path, space = (
        recording("pusht").with_name("pusht-demonstrations.npz"),
        Space(load_profile("pusht")),
    )
    episodes = list(read_episodes(path, space.profile, Choice()))
    assert [len(check_recording(space, e.rows)) for e in episodes] == np.diff(
        np.load(path)["episode_ends"], prepend=0
    ).tolist()


def test_with_a_certificate_the_key_of_play_is_that_certificates(csv, tmp_path):
    play = ("play", csv(NAMES, ROWS), "--cert", tmp_path / "a.csv", "--key", "k.pem")
    assert "cannot read k.pem" in error_of(run(*play))
    assert "cannot read own.pem" in error_of(run(*play, env={"FREESPEED_KEY": "own.pem"}))


def sides(*order):
    return [f"{side}_joint_{joint}" for side in order for joint in range(7)]


@pytest.mark.parametrize(
    ("profile", "header", "message"),
    [
        ("ur5", "elbow,shoulder_lift,shoulder_pan,w1,w2,w3,gripper", "'elbow' belongs in column 3"),
        ("ur5", "ShoulderLift,ShoulderPan,c,d,e,f,gripper", "'lift' belongs in column 2"),
        ("ur5", "jaw,q1,q2,q3,q4,q5,q6", "'gripper' belongs in column 7"),
        ("aloha", ",".join(sides("right", "left")), "'right' belongs in column 8"),
        ("aloha", ",".join(sides("R", "L")), "'right' belongs in column 8"),
        ("libero", "rx,ry,rz,x,y,z,gripper", "rx is column 1 .* belongs in column 4"),
        ("libero", "roll,pitch,yaw,x,y,z,gripper", "roll is column 1 .* belongs in column 4"),
        ("libero", "rot0,rot1,rot2,pos0,pos1,pos2,gripper", "'rotation' belongs in column 4"),
        ("libero", "x,y,z,yaw,pitch,roll,gripper", "'rz' belongs in column 6"),
        ("ur5", "x,y,z,rx,ry,rz,gripper", "name a pose, where the profile has joints"),
        ("ur5", "tcp_x,tcp_y,tcp_z,a,b,c,gripper", "name a pose"),
        ("droid-pose", "q1,q2,q3,q4,q5,q6,gripper", "name joints, where the profile has a pos"),
        ("ur5", "q1,q2,q3,q4,q5,q6,dt", "missing: gripper"),
        ("ur5", "q1,q2,q3,q4,q5,q6,loop_time", "missing: gripper"),
        ("pusht", "obs_x,obs_y,cmd_0,cmd_1", "obs_x, obs_y: named as observations"),
        ("pusht", "state_x,state_y", "named as observations"),
        ("pusht", "x,y,target_0,target_1", "could be x, y or target_0, target_1"),
    ],
)
def test_names_that_say_otherwise_are_refused_unless_columns_insists(csv, profile, header, message):
    names, width = header.split(","), load_profile(profile).width
    rows = np.random.default_rng(0).uniform(0, 0.01, (5, len(names)))
    with pytest.raises(DataError, match=f"{message}.*--columns"):
        read(csv(names, rows), profile)
    assert (read(csv(names, rows), profile, columns=f"0-{width - 1}") == rows[:, :width]).all()


@pytest.mark.parametrize(
    ("profile", "header"),
    [
        ("ur5", "base,shoulder,elbow,wrist1,wrist2,wrist3,finger_joint"),
        ("so101", "Rotation,Pitch,Elbow,Wrist_Pitch,Wrist_Roll,Jaw"),
        ("aloha", ",".join(sides("left", "right"))),
        ("libero", "x,y,z,roll,pitch,yaw,gripper"),
        ("libero", "pos_x,pos_y,pos_z,rot_x,rot_y,rot_z,gripper_state"),
    ],
)
def test_other_names_in_the_profiles_order_are_read(csv, profile, header):
    rows = np.random.default_rng(0).uniform(0, 0.01, (5, load_profile(profile).width))
    assert (read(csv(header.split(","), rows), profile) == rows).all()


def labelled(path, labels):
    path.write_text("episode,x,y\n" + "".join(f"{e},{i},9\n" * 3 for i, e in enumerate(labels)))
    return path


@pytest.mark.parametrize("label", ["{}.0", "{}.000e+00", "demo_{}", "take {} (good)"])
def test_an_episode_is_chosen_by_the_number_in_its_label(tmp_path, label):
    path = labelled(tmp_path / "a.csv", map(label.format, (1, 2, 5)))
    assert [read(path, "pusht", episode=number)[0, 0] for number in (1, 2, 5)] == [0, 1, 2]


@pytest.mark.parametrize("labels", [("a_1", "a_2", "b_1"), (1, 2.5, 3), (1, 0, 1, 2)])
def test_labels_that_do_not_number_the_episodes_choose_none(tmp_path, labels):
    path = labelled(tmp_path / "a.csv", labels)
    with pytest.raises(DataError, match="not clear which is episode 2"):
        read(path, "pusht", episode=2)
    assert len([*read_episodes(path, load_profile("pusht"), Choice())]) == len(labels)


@pytest.mark.parametrize("usual", [0.008, 0.1])
def test_resampling_follows_each_rows_own_time(csv, usual):
    times = np.concatenate((np.arange(0, 4, usual), np.arange(4, 8, 0.4)))
    path = csv(["time", "x", "y"], times, 10 * times, 10 * times)
    rows = read(path, "pusht", resample=True)
    assert np.diff(rows[:-1, 0]) == pytest.approx(1, abs=1e-3)
    assert rows[-1, 0] == pytest.approx(76)
    with pytest.raises(DataError, match=r"has (125|2.5) rows a second.*--resample"):
        read(path, "pusht")


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("time", 5000 + COUNT, "a step, a second or a millisecond.*--hz"),
        ("time_ms", 5000 + COUNT, r"1e\+03 rows a second"),
        ("monotonic_time", 5 + COUNT / 60, "60 rows a second"),
        ("time_stamp_sec", 5 + COUNT / 60, "60 rows a second"),
        ("dt", np.full(120, 0.008), "125 rows a second"),
    ],
)
def test_no_column_of_time_is_passed_over(csv, name, values, message):
    path = csv([name, *NAMES], values, ROWS)
    with pytest.raises(DataError, match=message):
        read(path, "so101")
    assert (read(path, "so101", hz=30) == ROWS).all()


def test_time_that_runs_backwards_is_refused(csv):
    path = csv(["dt", *NAMES], np.where(COUNT == 50, -1, 1 / 30), ROWS)
    with pytest.raises(DataError, match="dt runs backwards; --hz"):
        read(path, "so101")


def test_unevenly_timed_velocities_are_not_resampled(csv):
    fields = load_profile("droid-velocity").fields()
    fields["groups"][0].update(mode="velocity", range=None)
    profile, rows = validate_profile(fields, "speeds"), np.outer(np.sin(COUNT / 9), [0.1] * 8)
    names = ["time", *profile.column_names]
    assert len(read(csv(names, COUNT / 30, rows), profile, resample=True)) == 60
    with pytest.raises(DataError, match="unevenly timed, so its velocities"):
        read(csv(names, COUNT / 30 + (COUNT > 50), rows), profile, resample=True)


def test_a_count_of_steps_and_a_duration_are_no_clock(csv):
    for name, values in {"t": COUNT, "inference_time": 0.1 + COUNT % 2 / 50}.items():
        assert (read(csv([name, *NAMES], values, ROWS), "so101") == ROWS).all()


def test_radians_are_refused_as_degrees(csv):
    path = csv(NAMES, np.radians(ROWS))
    with pytest.raises(DataError, match=r"as in radians.*degrees.*--columns"):
        read(path, "so101")
    assert "as in radians" in error_of(run("calibrate", path, "--profile", "so101"))
    assert (read(path, "so101", columns="0-5") == np.radians(ROWS)).all()


@pytest.mark.parametrize("closes", [4, 5])
def test_commands_read_back_with_the_gripper_in_its_own_row(tmp_path, closes):
    lines = ["seconds,stride,hold,dx,dy,dz,drx,dry,drz,gripper"] + [
        f"{tick / 50},1,,0.1,0,0,0,0,0,{1 if (tick + 1) * 2 > closes * 5 else -1}"
        for tick in range(25)
    ]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    assert read(tmp_path / "a.csv", "libero")[:, 6].tolist() == [-1] * closes + [1] * (10 - closes)


def test_no_profile_is_advised_that_would_refuse_the_names_too(csv):
    steps = np.outer(np.sin(COUNT / 9), np.full(7, 0.5))
    with pytest.raises(DataError, match=r"another order.*drafts a profile"):
        read(csv(["rx", "ry", "rz", "x", "y", "z", "gripper"], steps), "libero")
