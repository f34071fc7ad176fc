import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.machine import require


def exercise(*arguments):
    program = Path(__file__).with_name("kernel_exercises.py")
    command = ["unshare", "--map-root-user", "--net", sys.executable, program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("seed", ["1", "2"], ids=["skipping-hops-without-carrier", "using-them"])
def test_events_replay_to_a_fresh_dump_after_each_random_change(seed):
    exercise("replay", seed)


def test_events_replay_after_each_random_change_to_bridges_and_tunnels():
    exercise("replay_switching", "1", "120")


def test_a_stalled_reader_shows_as_lateness_and_as_an_overflow():
    exercise("overflow")


def test_routes_rules_and_what_is_not_modelled_are_read():
    require(shutil.which("nft"), "nft")
    exercise("reading")


def test_bridges_and_queues_that_hold_frames_back_are_not_modelled():
    exercise("filtering")


def test_tunnels_are_read_and_only_those_with_odd_settings_are_not_modelled():
    exercise("tunnels")


def test_swapped_ports_keep_their_settings():
    exercise("swapping")


def test_what_the_data_plane_learns_is_no_change():
    exercise("learning")


def test_an_update_as_long_as_two_keepalives_is_in_flight():
    exercise("unread_update")


def test_a_reading_is_whole_or_fails():
    exercise("short_of_descriptors")


def test_a_reboot_forgets_addresses_with_peers_and_selective_routes():
    exercise("clearing")
