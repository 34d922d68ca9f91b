"""A process that frees a run from a scorer that is stuck in C and holds the interpreter's lock.

Nothing in the run's own process can act then. Each running evaluation has a slot in shared memory, where
its clock writes the time left ten times a second. When that has stopped for longer than the time left, or
Ctrl-C goes unanswered, the watchdog signals the stuck thread, whose handler lets go of the lock and waits
for ever. If that does not help, it kills the run's process. `stalls.py` is the run's side.

This file is run as a script, and imports nothing of Ulmus, so that it starts at once.
"""

import ctypes
import mmap
import os
import select
import signal
import struct
import sys
import time

SLOT = struct.Struct("dq32s")  # seconds left, the thread's id or 0, and the trial's key
LEFT = struct.Struct("d")
SLOTS = 4096
CLOSING = b"\0"  # from the run, whose signal handler writes the numbers of signals to the same pipe
RECORD = "stuck-scorers.txt"  # in the run's folder

_TICK = 0.2  # seconds
_STALL = 1.5  # for which a slot has to stand still
_SAMPLE = 0.4  # over which the threads are compared
_LAST_RESORT = 8.0  # from when a thread is due to be freed, until the process is killed
_WAKINGS = 5  # in a sample, at least, of a thread that waits for the lock: it asks again every 5 ms


def read_threads(process: int) -> dict[int, tuple[str, int, int]]:
    """Return the state, the processor time and the number of waits of each thread of a process."""
    threads = {}
    for name in os.listdir(f"/proc/{process}/task"):
        try:
            with open(f"/proc/{process}/task/{name}/stat", errors="replace") as file:
                fields = file.read().rpartition(")")[2].split()
            with open(f"/proc/{process}/task/{name}/status", errors="replace") as file:
                waits = [int(line.split()[1]) for line in file if line.startswith("voluntary_ctxt")]
        except OSError:  # it has ended
            continue
        threads[int(name)] = fields[0], int(fields[11]) + int(fields[12]), sum(waits)
    return threads


class Watchdog:
    def __init__(self, memory: int, folder: int, park: int, grace: float, timeout: str, ctrl_c: bool) -> None:
        self.memory, self.folder = mmap.mmap(memory, SLOT.size * SLOTS), folder
        self.park, self.grace, self.timeout, self.hears_ctrl_c = park, grace, timeout, ctrl_c
        self.run = os.getppid()
        self.stalls: dict[tuple[float, int, bytes], float] = {}  # for how long each slot has stood still
        self.parked: set[int] = set()
        self.interrupted_at, self.is_closing = -1e9, False

    def watch(self) -> None:
        while self.listen():
            slots = self.slots()
            if self.is_closing and not any(left > -self.grace for left, _, _ in slots):
                return
            if slots and self.stalls.keys() & slots and read_threads(self.run)[self.run][0] in "Tt":
                continue  # it is suspended
            self.stalls = {slot: self.stalls.get(slot, -_TICK) + _TICK for slot in slots if slot[0] < 1e300}
            is_interrupted = time.monotonic() - self.interrupted_at < 2 * _LAST_RESORT
            is_urgent = is_interrupted or self.is_closing
            late = {
                slot: stall - (_STALL if is_urgent else max(_STALL, slot[0] + self.grace))
                for slot, stall in self.stalls.items()
            }
            if due := {slot: seconds for slot, seconds in late.items() if seconds > 0}:
                self.act(due, is_interrupted)

    def listen(self) -> bool:
        """Wait for a tick. Says whether the run is still there."""
        heard = os.read(0, 4096) if select.select([0], [], [], _TICK)[0] else b" "
        self.is_closing |= CLOSING in heard
        if self.hears_ctrl_c and (signal.SIGINT in heard or signal.sigtimedwait([signal.SIGINT], 0)):
            self.interrupted_at = time.monotonic()
        return bool(heard) and os.getppid() == self.run

    def slots(self) -> list[tuple[float, int, bytes]]:
        return [slot for slot in SLOT.iter_unpack(self.memory) if slot[1] and slot[1] not in self.parked]

    def act(self, due: dict[tuple[float, int, bytes], float], is_interrupted: bool) -> None:
        before = read_threads(self.run)
        time.sleep(_SAMPLE)
        self.stalls = {slot: stall + _SAMPLE for slot, stall in self.stalls.items()}
        after = {thread: now for thread, now in read_threads(self.run).items() if thread in before}
        not_waiting = {thread for thread, now in after.items() if now[2] - before[thread][2] < _WAKINGS}
        computing = {one for one in not_waiting if after[one][0] == "R" or after[one][1] > before[one][1] + 1}
        is_held = len(not_waiting) < len(after) or not any(now[2] for now in after.values())  # or not counted
        if not is_held or self.run in computing or after[self.run][0] in "Tt":
            return  # the machine is busy, the caller's own code holds the lock, or the run is suspended
        suspects = [slot for slot in due.keys() & self.slots() if slot[1] in not_waiting]
        culprits = [slot for slot in suspects if slot[1] in computing or not computing]
        # Otherwise a thread that the scorer started holds the lock, and the scorer waits for that.
        patience = _STALL if is_interrupted else _LAST_RESORT
        is_hopeless = bool(suspects) and not culprits and max(due.values()) > patience
        if not is_interrupted and not self.is_closing:
            self.record([key for _, _, key in (suspects if is_hopeless else culprits)])
        if is_hopeless:
            self.kill(is_interrupted)
        for _, thread, _ in culprits:
            self.parked.add(thread)
            ctypes.CDLL(None).tgkill(self.run, thread, self.park)

    def record(self, keys: list[bytes]) -> None:
        """Write down the stuck trials for the next session, in case this one dies before it logs them."""
        if keys:
            file = os.open(RECORD, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666, dir_fd=self.folder)
            os.write(file, b"".join(b"%s %s\n" % (key.rstrip(b"\0"), self.timeout.encode()) for key in keys))
            os.close(file)

    def kill(self, is_interrupted: bool) -> None:
        cause, past = ("Interrupted", "") if is_interrupted else ("Error", ", past that child")
        sys.stderr.write(
            "\x1b[?25h\n"
            * sys.stderr.isatty()  # the progress display has hidden the cursor
            + f"{cause}: the scorer is stuck in C code that holds Python's lock, so the process has to be "
            f"killed. Finished work is saved: the same call carries on{past}. In a task file, such a scorer "
            "is ended and the run goes on.\n"
        )
        sys.stderr.flush()
        os.kill(self.run, signal.SIGKILL)
        sys.exit()


if __name__ == "__main__":
    memory, folder, park, grace, timeout, ctrl_c = sys.argv[1:]
    try:
        Watchdog(int(memory), int(folder), int(park), float(grace), timeout, ctrl_c == "True").watch()
    except (FileNotFoundError, ProcessLookupError, KeyError):  # the run has ended
        sys.exit()
