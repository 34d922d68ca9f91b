"""The seeds, and the examples that a model sees. One statement a line suits short edits."""

SQUARE = """\
def make_walker():
    wc = walker_creator()
    j0 = wc.add_joint(0, 0)
    j1 = wc.add_joint(0, 10)
    j2 = wc.add_joint(10, 10)
    j3 = wc.add_joint(10, 0)
    j4 = wc.add_joint(5, 5)
    wc.add_muscle(j0, j1)
    wc.add_muscle(j1, j2)
    wc.add_muscle(j2, j3)
    wc.add_muscle(j3, j0)
    wc.add_muscle(j3, j4)
    wc.add_muscle(j0, j4, 5, 0.0)
    wc.add_muscle(j1, j4, 10, 0.0)
    wc.add_muscle(j2, j4, 2, 0.0)
    return wc.get_walker()
"""

TRIANGLE = """\
def make_walker():
    wc = walker_creator()
    j0 = wc.add_joint(0, 0)
    j1 = wc.add_joint(8, 0)
    j2 = wc.add_joint(3, 6)
    wc.add_muscle(j0, j1, 2, 0.0)
    wc.add_muscle(j1, j2, 1, 0.2)
    wc.add_muscle(j2, j0)
    return wc.get_walker()
"""

TABLE = """\
def make_walker():
    wc = walker_creator()
    j0 = wc.add_joint(0, 0)
    j1 = wc.add_joint(4, 7)
    j2 = wc.add_joint(16, 7)
    j3 = wc.add_joint(20, 0)
    wc.add_muscle(j0, j1)
    wc.add_muscle(j1, j2)
    wc.add_muscle(j2, j3)
    wc.add_muscle(j0, j2, 2, 0.0)
    wc.add_muscle(j1, j3, 2, 0.1)
    return wc.get_walker()
"""

SEEDS = (SQUARE, TRIANGLE, TABLE)

# These are never scored and never parents. They show a small model how widely the numbers may range.
EXAMPLES = (
    """\
def make_walker():
    wc = walker_creator()
    j0 = wc.add_joint(-27, 4)
    j1 = wc.add_joint(38, 19)
    j2 = wc.add_joint(6, 45)
    wc.add_muscle(j0, j1, 9, 0.7)
    wc.add_muscle(j1, j2, 6, 0.3)
    wc.add_muscle(j2, j0, 8, 0.9)
    j3 = wc.add_joint(52, -13)
    wc.add_muscle(j3, j1, 7, 0.5)
    wc.add_muscle(j3, j0, 10, 0.1)
    return wc.get_walker()
""",
    """\
def make_walker():
    wc = walker_creator()
    j0 = wc.add_joint(14, -8)
    j1 = wc.add_joint(-35, 26)
    wc.add_muscle(j0, j1, 8, 0.4)
    j2 = wc.add_joint(41, 33)
    wc.add_muscle(j2, j0, 4, 0.8)
    wc.add_muscle(j2, j1, 9, 0.6)
    j3 = wc.add_joint(-9, -22)
    wc.add_muscle(j3, j2, 10, 0.2)
    wc.add_muscle(j3, j1, 7, 0.9)
    return wc.get_walker()
""",
)
