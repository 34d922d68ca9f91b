"""What a scorer was seen to do with the user's files."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileUse:
    """Absolute paths, as the user has them. Installed libraries and temporary files are left out."""

    read: frozenset[str] = frozenset()  # data, and the source of imported modules
    listed: frozenset[str] = frozenset()  # folders whose names were looked through
    written: frozenset[str] = frozenset()  # also those that were made, renamed or deleted

    def __or__(self, other: "FileUse") -> "FileUse":
        return FileUse(self.read | other.read, self.listed | other.listed, self.written | other.written)

    def __bool__(self) -> bool:
        return bool(self.read or self.listed or self.written)
