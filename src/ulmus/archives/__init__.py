"""Archives keep the elites. They know nothing of models or files."""

from ulmus.archives.grid import GridArchive

ARCHIVES = {"grid": GridArchive}
