"""A cache of files with a limit on their total size."""


def worth(age: int, hits: int, size: int) -> float:
    """How much a file deserves to stay. `age` is the number of requests since it was last asked for."""
    # EVOLVE-BLOCK-START
    return -age
    # EVOLVE-BLOCK-END


class Cache:
    def __init__(self, capacity: int) -> None:
        self.capacity, self.used, self.clock = capacity, 0, 0
        self.files: dict[int, tuple[int, int, int]] = {}  # by name: when it was last asked for, hits and size

    def request(self, name: int, size: int) -> bool:
        """Whether the file was there. If it was not, it is now, unless it is worth the least."""
        self.clock += 1
        _, hits, _ = self.files.get(name, (0, 0, 0))
        self.files[name] = self.clock, hits + 1, size
        self.used += 0 if hits else size
        while self.used > self.capacity:
            self.used -= self.files.pop(min(self.files, key=self._worth_of))[2]
        return hits > 0

    def _worth_of(self, name: int) -> float:
        last, hits, size = self.files[name]
        return worth(self.clock - last, hits, size)
