import ctypes
import math
import signal
import subprocess
import sys
import threading
import time

from ulmus.core.clock import Clock


def test_time_spent_suspended_is_not_counted():
    script = (
        "from ulmus.core.clock import Clock\nimport os, signal\nclock = Clock(100).start()\n"
        "print(flush=True)\nos.kill(os.getpid(), signal.SIGSTOP)\nprint(clock.left())"
    )
    # In a session of its own: a process group that is orphaned with a stopped member is sent SIGHUP.
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        time.sleep(1.5)
        while process.poll() is None:
            process.send_signal(signal.SIGCONT)
            time.sleep(0.05)
        assert process.returncode == 0
        assert float(process.stdout.read()) > 99.3


def test_waiting_is_counted_although_nobody_asks_meanwhile():
    clock = Clock(100).start()
    time.sleep(1)
    assert clock.left() < 99.6


def test_holding_the_interpreters_lock_costs_only_the_thread_that_holds_it():
    mine, others = Clock(100), Clock(100)
    other = threading.Thread(target=others.start)
    other.start()
    other.join()
    ctypes.PyDLL(None).usleep(1_000_000)
    assert others.left() > 99.3
    mine.start()
    before = time.thread_time()
    sum(range(40_000_000))
    assert 100 - mine.left() >= 0.9 * (time.thread_time() - before)


def test_pauses_may_overlap():
    clock = Clock(100).start()
    first, second = clock.paused(), clock.paused()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert clock.left() == math.inf
    second.__exit__(None, None, None)
    assert 90 < clock.left() <= 100
