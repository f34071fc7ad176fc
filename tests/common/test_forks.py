import os
import signal
import threading

import pytest

from fabriclab.common import forks
from fabriclab.common.forks import Forked, in_shares, spread, usable_cores


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr(forks, "usable_cores", lambda: 3)


def test_results_come_in_order_from_one_process_for_each_core(three_cores):
    results = spread(lambda number: (number * 2, os.getpid()), range(100))
    assert [double for double, _ in results] == list(range(0, 200, 2))
    assert len({process for _, process in results} - {os.getpid()}) == 3


def test_a_small_job_is_done_in_place(three_cores):
    assert in_shares(lambda share: (len(share), os.getpid()), range(31)) == [(31, os.getpid())]


def test_the_caller_meets_a_forks_error_itself(three_cores):
    with pytest.raises(ZeroDivisionError):
        spread(lambda number: 1 / (number - 50), range(100))


def test_the_share_of_a_fork_that_is_killed_is_not_lost(three_cores):
    caller = os.getpid()

    def work(number):
        if number == 50 and os.getpid() != caller:
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    assert spread(work, range(100)) == list(range(100))


def test_a_fork_that_is_ended_leaves_no_process(three_cores):
    reading, writing = os.pipe()
    waiting = Forked(lambda: (os.write(writing, b"%d" % os.getpid()), signal.pause()))
    process = int(os.read(reading, 20))
    waiting.end()
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)
    os.close(reading)
    os.close(writing)


def test_only_our_own_programs_fork_and_not_beside_a_working_thread(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    threads = [threading.current_thread(), threading.Thread(daemon=True)]
    monkeypatch.setattr(threading, "enumerate", lambda: threads)
    monkeypatch.setattr(forks, "_allowed", False)
    assert usable_cores() == 1
    forks.allow_forks()
    assert usable_cores() == 3
    threads.append(threading.Thread(daemon=False))
    assert usable_cores() == 1
