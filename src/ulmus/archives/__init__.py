"""Archives decide which individuals a run keeps. They know nothing of models or files."""

ARCHIVES = ("grid", "deep-grid", "cvt", "population")
