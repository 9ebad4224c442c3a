"""The files: other readers open them, old ones still open, and bad ones get a clear error."""

import io
import random
from collections import Counter
from pathlib import Path

import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from mcap_protobuf.decoder import DecoderFactory

from freespeed.recording.format import HEADER, RecordingError
from freespeed.recording.reader import read_runs
from freespeed.recording.replay import confirm
from freespeed_client.v1 import recording_pb2 as pb
from tests.recording.sessions import (
    commands_of,
    entries_of,
    every_kind_of_entry,
    play_arc,
    recorded,
)
from tests.support import error_of, run

# Written by release 0.1.0. Never record it again: every later release must open it.
VERSION_1 = Path(__file__).parent / "version-1.mcap"


def test_a_recording_of_the_first_release_opens_whole():
    (flight,) = read_runs([VERSION_1])
    assert (flight.header.release, flight.header.rule) == ("0.1.0", "vanilla")
    assert flight.profile.name == "libero"
    assert Counter(entry.WhichOneof("kind") for _, entry in flight.entries()) == {
        **dict.fromkeys(("connect_driver", "disconnect_driver", "observe", "request", "reset"), 1),
        **dict.fromkeys(("connect_policy", "disconnect_policy", "set_rate", "watch"), 1),
        **{"shut_down": 1, "chunk": 3, "outcome": 2, "tick": 16},
    }
    assert not flight.cut_short
    steps = [command.action[0] for command in commands_of(VERSION_1)]
    assert steps == [0.25] * 10 + [0.5] * 5 + [0.0]
    result = run("replay", VERSION_1)
    assert (result.returncode, result.stdout) == (0, f"{VERSION_1}: 16 commands are the same\n")


def test_a_reader_that_has_only_the_file_decodes_it_by_its_index(tmp_path):
    with recorded(tmp_path / "flight.mcap", rule="vanilla") as engine:
        every_kind_of_entry(engine)
    topics = {}
    with (tmp_path / "flight.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        assert reader.get_summary().chunk_indexes
        for _, channel, _, message in reader.iter_decoded_messages():
            topics.setdefault(channel.topic.removeprefix("/freespeed/"), []).append(message)
    assert '"name":"libero"' in topics["header"][0].profile_json
    assert [entry.chunk.number for entry in topics["chunks"]] == [1, 2]
    assert [entry.set_rate.rate for entry in topics["rates"]] == [2.0]
    assert [entry.refusal.reason for entry in topics["refusals"]] == ["wrong_shape"]
    assert [entry.tick.command.sequence for entry in topics["commands"]] == list(range(1, 17))


def mcap_with(path, topic, data):
    writer = Writer(str(path))
    writer.start()
    writer.add_message(writer.register_channel(topic, "protobuf", 0), 0, data, 0)
    writer.finish()


def header_with(**fields):
    header = read_runs([VERSION_1])[0].header
    header.MergeFrom(pb.RecordingHeader(**fields))
    return lambda path: mcap_with(path, HEADER, header.SerializeToString())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "cannot read .* No such file"),
        (Path.mkdir, "cannot read .* Is a directory"),
        (Path.touch, "ends before its header"),
        (lambda path: path.write_text("x,y\n1,2\n"), "not an MCAP file"),
        (lambda path: mcap_with(path, "/camera", b"\x08\x01"), "not a FreeSpeed flight recording"),
        (lambda path: mcap_with(path, HEADER, b"\xff"), "header is garbled"),
        (header_with(format_version=3, release="9.0"), "version 3, from FreeSpeed '9.0'.*upgrade"),
        (header_with(rule="psychic"), "rule 'psychic' is unknown"),
        (header_with(profile_json="{"), "cannot be used"),
        (header_with(rate=99), "impossible sidecar"),
    ],
)
def test_a_file_that_is_not_ours_names_its_fault(tmp_path, make, cause):
    make(tmp_path / "bad.mcap")
    with pytest.raises(RecordingError, match=cause):
        confirm(*read_runs([tmp_path / "bad.mcap"]))


def test_the_command_prints_that_error_in_one_line(tmp_path):
    header_with(format_version=3)(tmp_path / "new.mcap")
    assert "upgrade" in error_of(run("replay", tmp_path / "new.mcap"))


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "flight.mcap"
    with recorded(path, record_max_mb=0.05) as engine:
        play_arc(engine, 15)
    return path.read_bytes(), entries_of(path)


def test_a_file_cut_anywhere_gives_the_entries_before_the_cut(tmp_path, flight):
    (data, whole), path, counts = flight, tmp_path / "cut.mcap", []
    header = make_reader(io.BytesIO(data)).get_summary().chunk_indexes[0]
    for size in [
        *range(header.chunk_start_offset + header.chunk_length, len(data), 211),
        len(data) - 1,
    ]:
        path.write_bytes(data[:size])
        (cut,) = read_runs([path])
        entries = [entry for _, entry in cut.entries()]
        assert (entries, cut.cut_short) == (whole[: len(entries)], {path})
        counts.append(len(entries))
    assert counts == sorted(counts)
    assert len(set(counts)) > 3
    assert counts[-1] == len(whole)


def test_a_changed_byte_never_changes_an_entry_unnoticed(tmp_path, flight):
    (data, whole), path, dice, noticed = flight, tmp_path / "bad.mcap", random.Random(0), 0
    for _ in range(150):
        changed = bytearray(data)
        changed[dice.randrange(len(data))] ^= dice.randrange(1, 256)
        path.write_bytes(changed)
        try:
            assert entries_of(path) == whole
        except RecordingError:
            noticed += 1
    assert noticed > 50
