import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fabriclab.checks.registry import Checks
from fabriclab.model.errors import FabriclabError
from fabriclab.store.files import write_files
from fabriclab.store.folder import RECORDING, prepare, read_recording
from fabriclab.workflows.base import RunReport
from tests.builders import Net, recording


def test_our_own_files_are_replaced(tmp_path):
    write_files(tmp_path, {"a/frr.conf": b"one"})
    write_files(tmp_path, {"a/frr.conf": b"two"})
    assert (tmp_path / "a/frr.conf").read_bytes() == b"two"


@pytest.mark.parametrize("ours_first", [False, True])
def test_a_file_that_someone_else_wrote_or_edited_stops_the_whole_write(tmp_path, ours_first):
    if ours_first:
        write_files(tmp_path, {"summary.md": b"ours"})
    (tmp_path / "summary.md").write_text("theirs")
    with pytest.raises(FabriclabError, match=r"summary\.md was written or edited by someone else"):
        write_files(tmp_path, {"new": b"", "summary.md": b"ours again"})
    with pytest.raises(FabriclabError, match="someone else"):
        prepare(tmp_path)
    assert (tmp_path / "summary.md").read_text() == "theirs"
    assert not (tmp_path / "new").exists()


def test_a_folder_that_cannot_be_made_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FabriclabError, match=r"cannot write to .*: Not a directory"):
        prepare(tmp_path / "file/out")


def test_a_write_that_fails_half_way_changes_no_file(tmp_path):
    write_files(tmp_path, {"result.json": b"old", "file": b""})
    with pytest.raises(FabriclabError, match="cannot write to"):
        write_files(tmp_path, {"result.json": b"new", "file/report.html": b"new"})
    assert (tmp_path / "result.json").read_bytes() == b"old"
    assert sorted(path.name for path in tmp_path.iterdir()) == [".fabriclab-files.json", "file", "result.json"]


def test_writers_at_once_leave_one_whole_set(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: write_files(tmp_path, {"a": b"%d" % n, "b": b"%d" % n}), range(32)))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.fixture
def stored(tmp_path):
    net = Net("a b").rack("a", "10.0.1.0/24").rack("b", "10.0.2.0/24").converge()
    original = recording(net.intent(), net.record())
    RunReport(original, Checks()).store(tmp_path)
    return original


def test_a_stored_run_reads_back_whole(tmp_path, stored):
    assert read_recording(tmp_path) == stored


def test_a_newer_recording_asks_for_an_upgrade(tmp_path, stored):
    (tmp_path / RECORDING).write_bytes(gzip.compress(json.dumps({"format_version": 99}).encode()))
    with pytest.raises(FabriclabError, match="format version 99"):
        read_recording(tmp_path)


def test_a_cut_recording_is_refused(tmp_path, stored):
    path = tmp_path / RECORDING
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(FabriclabError, match="not a whole recording"):
        read_recording(tmp_path)


@pytest.mark.parametrize(
    "make", [Path.mkdir, lambda path: path.symlink_to("gone"), lambda path: path.symlink_to("copy")]
)
def test_a_folder_or_a_link_in_a_files_place_is_not_ours(tmp_path, make):
    write_files(tmp_path, {"copy": b"same"})
    make(tmp_path / "result.json")
    with pytest.raises(FabriclabError, match=r"result\.json was written or edited by someone else"):
        write_files(tmp_path, {"result.json": b"same"})


@pytest.mark.parametrize("text", ["{", "[]", '{"a": 1}'])
def test_a_damaged_list_of_our_files_is_a_clear_error(tmp_path, text):
    (tmp_path / ".fabriclab-files.json").write_text(text)
    with pytest.raises(FabriclabError, match="is damaged"):
        write_files(tmp_path, {"a": b""})
