"""The function that most of ShinkaEvolve's evaluators are built on."""

from .wrap_eval import run_shinka_eval as run_shinka_eval
