"""An archive is a partition of behaviour and a rule for whom to keep. It knows nothing of models or files."""

ARCHIVES = ("grid", "deep-grid", "cvt", "population")
