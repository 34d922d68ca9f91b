import re
import subprocess
import sys

import pytest

from tests.stand_ins import ROOT


@pytest.mark.slow
def test_the_demo_shows_the_models_rule_beside_the_textbooks_and_the_controls():
    shown = subprocess.check_output([sys.executable, ROOT / "examples/tours_demo.py"], text=True)
    textbook, model, control, long_control, solver = map(
        float, re.findall(r"^\d\.\d{3}", shown, re.MULTILINE)
    )
    assert textbook == 6.959 and solver < min(model, control, long_control) and model < textbook - 0.1
    assert "nearest neighbour\n       -to_current\n" in shown
