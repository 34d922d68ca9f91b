"""Whole rewrites among the prose, snippets and examples that strong models put around them."""

import pytest

from ulmus import CandidateError
from ulmus.core import bundle
from ulmus.core.model import Reply
from ulmus.edits import frozen
from ulmus.edits.answers import child_in, text_in


def py(code, label="python"):
    return f"```{label}\n{code}```\n"


def marked(head, body, tail, comment="#"):
    return f"{head}{comment} EVOLVE-BLOCK-START\n{body}{comment} EVOLVE-BLOCK-END\n{tail}"


HEAD = "import math\n\nLIMIT = 100\n\n\n"
IS_PRIME = """def is_prime(k):
    for d in range(2, k):
        if k % d == 0:
            return False
    return True
"""
FASTER = IS_PRIME.replace("(2, k)", "(2, math.isqrt(k) + 1)")
COUNT = """

def count(n):
    total = 0
    for k in range(2, n):
        total += is_prime(k)
    return total
"""
OLD, NEW = HEAD + IS_PRIME + COUNT, HEAD + FASTER + COUNT
SHORT = "def count(n):\n    return sum(all(k % d for d in range(2, k)) for k in range(2, n))\n"
USAGE = (
    "import time\n\nfor n in (10, 100, 1000, 10_000, 100_000):\n    began = time.perf_counter()\n"
    "    found = count(n)\n    print(n, found, time.perf_counter() - began)\n"
)
TESTS = (
    "from solution import count\n\n\ndef test_count():\n" + "    assert count(100) == 25, 'below 100'\n" * 4
)
OUTPUT = "".join(f"n = {10**n:>7}   primes = {4**n:>5}   seconds = 0.000{n}\n" for n in range(1, 7))
SESSION = "".join(f">>> count({10**n})  # the primes below it\n{4**n}\n" for n in range(1, 7))
HINT = NEW.replace("total = 0", '"""Such as:\n\n    ```python\n    count(5)\n    ```\n    """\n    total = 0')
STUB = NEW + "\n\nclass Counter(Protocol):\n    def count(self, n):\n        ...\n"
REMARK = NEW.replace("total = 0", "# The rest of the numbers are tried in the same way\n    total = 0")
NOTED = OLD.replace("(2, k):", "(2, k):  # slow")
TITLED = NEW.replace("def count", "# Counting (unchanged)\n\ndef count").replace(
    "LIMIT = 100", "# No limit as it was idle"
)

TAIL = "\n\ndef grade():\n    return count(LIMIT)\n"
M_OLD, M_NEW = marked(HEAD, IS_PRIME + COUNT, TAIL), marked(HEAD, FASTER + COUNT, TAIL)
TWO = marked(HEAD, IS_PRIME, "\nSTEP = 1\n") + marked("", COUNT, TAIL)

C_HELP = "static int square(int x) {\n    int y = x * x;\n    return y;\n}\n\n"
C_SUM = (
    "int sum(int n) {\n    int s = 0;\n    for (int i = 0; i < n; i++) s += square(i);\n    return s;\n}\n"
)
C_FAST = C_SUM.replace("i = 0", "i = 1")
C_OLD, C_NEW = (f"#include <stdio.h>\n\n{C_HELP}{body}" for body in (C_SUM, C_FAST))
C_MAIN = "int main(void) {\n" + '    printf("%d %d\\n", sum(10), sum(1000));\n' * 2 + "    return 0;\n}\n"
R_OLD = (
    "/// ```\n/// sum(2);\n/// ```\npub fn sum<'a>(n: u64) -> u64 {\n    let all = 0..n;\n    all.sum()\n}\n"
)
R_NEW = R_OLD.replace("0..n", "1..n")
R_TEST = "#[test]\nfn sums() {\n    assert_eq!(sum(10), 45);\n    assert_eq!(sum(100), 4950);\n}\n"
TOML = '[package]\nname = "sum"\nversion = "0.1.0"\n\n[profile.release]\nlto = true\nopt-level = 3\n'
J_OLD = '{\n  "rate": 0.1,\n  "layers": [64, 64],\n  "loss": "mse"\n}\n'
J_NEW = J_OLD.replace("0.1", "0.03")
D_OLD = "# Triage\n\nRead the ticket, and name its topic.\n\n## Form\n\n```json\n{}\n```\n\nBe kind.\n"
D_NEW = D_OLD.replace("its topic", "its one main topic")
T_OLD = "You sort support tickets.\nName the topic of the ticket.\nAnswer with one word.\n"
T_NEW = T_OLD.replace("the topic", "the main topic")
TICKET = "Ticket: I was charged twice for March, and I would like my money back.\nTopic: billing\n"

MAIN, LIB = "from lib import is_prime\n" + COUNT, HEAD + IS_PRIME
MAIN2, LIB2 = MAIN.replace("(2, n)", "(3, n, 2)"), HEAD + FASTER
F_OLD, F_LIB, F_NEW = (
    bundle.join({"main.py": main, "src/lib.py": lib})
    for main, lib in ((MAIN, LIB), (MAIN, LIB2), (MAIN2, LIB2))
)


def eliding(mark):
    return py(f"{HEAD}{FASTER}\n\n{mark}\n")


# By parent, language and child, the replies that mean that child. None stands for `unparsed`.
CASES = {
    (OLD, "python", NEW): [
        f"The slow part is\n{py(IS_PRIME)}\nHere is the program:\n{py(NEW)}",
        f"{py(NEW)}\nThe key change:\n{py(FASTER)}",
        f"{py(NEW)}\nThe key change:\n{py(FASTER + COUNT)}",
        f"{py(NEW)}\n**Before:**\n{py(IS_PRIME + COUNT)}\n**After:**\n{py(FASTER + COUNT)}",
        f"**Before**\n{py(OLD)}\n**After**\n{py(NEW)}",
        f"{py(NEW)}\nFor comparison, the original:\n{py(OLD)}",
        f"{py(NEW)}\nThe original, for reference:\n{py(OLD.replace(chr(10) * 3, chr(10) * 2))}",
        f"{py(NEW)}\n### Usage\n{py(USAGE)}",
        f"{py(NEW)}\nYou can test it with:\n{py(TESTS)}",
        f"{py(NEW)}\nExpected output:\n{py(OUTPUT, '')}",
        f"{py(NEW, '')}\nExpected output:\n{py(OUTPUT, '')}",
        f"{py(NEW)}\n{py(SESSION)}",
        f"{py(NEW)}\n{py(SESSION, 'pycon')}",
        f"{py(NEW)}\nThe same in C:\n{py(C_NEW, 'c')}",
        f"The idea:\n{py(OUTPUT * 4, '')}\nThe code:\n{py(NEW)}",
        f"{py(NEW)}\nRun it:\n{py('python a.py' + chr(10), 'bash')}\n{py(OUTPUT, 'plaintext')}",
        f"{py(NEW.replace('+ 1', '+ 9'))}\nWait, that is wrong. Corrected:\n{py(NEW)}",
        f"{py(NEW)}\nIn short:\n{eliding('# ... rest unchanged')}",
        f"{py(NEW)}\n| n | before | after |\n|---|---|---|\n| 10 | `1 s` | `0 s` |\n",
        f"I put it in one ```python block:\n\n{py(NEW)}",
        f"Here it is: {py(NEW)}",
        f"```python\n{NEW.rstrip()}```",
        f"```python\n{NEW.rstrip()}```\n\nThis is faster.",
        f"{py(NEW)}```\n",
        f"<answer>\n{py(NEW)}</answer>",
        py(NEW, 'Python title="solution.py"'),
        f"  ```python\n{NEW}```\n",
        f"```python\n{NEW}  ```\n",
        f"1. Bound the loop:\n   ```python\n   math.isqrt(k)\n   ```\n2. Keep the rest.\n\n{py(NEW)}",
        f"After:\n{py(NEW)}\nBefore:\n{py(NOTED)}",
        f"{py(NEW + USAGE)}\nOops, it should print nothing:\n{py(NEW)}",
        f"{py(NEW)}\nThe new part:\n{py(FASTER + COUNT)}",
        NEW,
    ],
    (OLD, "python", SHORT): [
        py(SHORT),
        f"Before:\n{py(NOTED)}\nAfter:\n{py(SHORT)}",
        f"This does too much:\n{py(OLD)}\nIt can be one line:\n{py(SHORT)}",
        f"This does too much:\n{py(IS_PRIME + COUNT)}\nIt can be one line:\n{py(SHORT)}",
        f"{py(SHORT)}\nTo time it:\n{py(USAGE)}",
    ],
    (OLD, "python", HINT): [f"{py(HINT)}\nUsage:\n{py(USAGE)}"],
    (OLD, "python", TITLED): [py(TITLED)],
    ("RATE = 1\nN = 5\n", "python", "RATE = 2\nN = 5\n"): [
        py("RATE = 2\nN = 5\n") + f"Use it so:\n{py(USAGE)}"
    ],
    (OLD, "python", STUB): [py(STUB)],
    (OLD, "python", REMARK): [py(REMARK)],
    (OLD, "python", None): [
        eliding("# ... rest unchanged"),
        eliding("# (the rest of the code remains the same)"),
        eliding("# ... existing code ..."),
        eliding("# count() stays unchanged"),
        eliding("def count(n):\n    ...  # same as before"),
        eliding("def count(n):\n    # [unchanged]\n    pass"),
        eliding("def count(n):\n    ..."),
        eliding("# ..."),
        py(f"# ... imports as they were ...\n{FASTER}{COUNT}"),
        f"First the test:\n{py(HEAD + FASTER)}\nThen the count:\n{py(COUNT)}",
        f"Replace `is_prime` with this, and keep the rest:\n{py(FASTER)}",
        f"Only `count` changes:\n{py(COUNT.replace('(2, n)', '(3, n)'))}",
        f"It cannot be improved. Run it with:\n{py('python a.py' + chr(10), 'bash')}",
    ],
    (M_OLD, "python", M_NEW): [
        f"{py(M_NEW)}\nUsage:\n{py(USAGE * 3)}",
        py(FASTER + COUNT),
        f"{py(FASTER + COUNT)}\nUsage:\n{py(USAGE)}",
        f"Before:\n{py(M_OLD)}\nAfter:\n{py(FASTER + COUNT)}",
        f"Before:\n{py(marked('', IS_PRIME + COUNT, ''))}\nAfter:\n{py(FASTER + COUNT)}",
        py(marked("# ... imports unchanged\n", FASTER + COUNT, "# ... rest unchanged\n")),
        py(M_NEW.replace("LIMIT = 100", "LIMIT = 2").replace("count(LIMIT)", "1e9")),
        f"{py(M_NEW)}\nIt all stands between\n{py(marked('', '...' + chr(10), ''))}",
    ],
    (M_OLD, "python", None): [
        py(marked(HEAD, FASTER + "\n# ... count is unchanged ...\n", TAIL)),
        f"Change only this function:\n{py(FASTER)}",
    ],
    (TWO, "python", TWO.replace(IS_PRIME, FASTER)): [
        py(TWO.replace(IS_PRIME, FASTER).replace(COUNT, "# ... unchanged ...\n"))
    ],
    (C_OLD, "c", C_NEW): [
        f"{py(C_NEW, 'c')}\nA driver:\n{py(C_MAIN, 'c')}\n{py('cc -O2 a.c' + chr(10), 'sh')}",
        f"{py(C_NEW, 'cpp')}\nIt compiles to:\n{py(OUTPUT, 'asm')}",
        f"{py(C_NEW, 'c')}\nThe change:\n{py(C_FAST, 'c')}",
        f"{py(C_NEW, 'c')}Output:\n{py(OUTPUT, '')}",
    ],
    (C_OLD, "c", None): [
        py(f"/* ... square() as before ... */\n\n{C_FAST}", "c"),
        py(f"// ... (previous code unchanged)\n{C_FAST}", "c"),
    ],
    (C_OLD, "text", C_NEW): [f"{py(C_NEW, 'c')}\nA driver:\n{py(C_MAIN * 2, 'c')}"],
    (C_OLD, "text", None): [py(f"{C_FAST}// ... rest unchanged\n", "c")],
    (R_OLD, "rust", R_NEW): [
        f"{py(R_NEW, 'rust')}\nIn Cargo.toml:\n{py(TOML, 'toml')}",
        f"{py(R_NEW, 'rs')}\nA test:\n{py(R_TEST, 'rust')}",
    ],
    **{
        (J_OLD, language, J_NEW): [
            f"{py(J_NEW, 'json')}\nLoad it with:\n{py(USAGE)}",
            f"{py(J_NEW, 'json')}\nI changed:\n{py(J_NEW.split(chr(10))[1] + chr(10), 'json')}",
        ]
        for language in ("json", "text")
    },
    (D_OLD, "markdown", D_NEW): [
        f"Here it is.\n\n````markdown\n{D_NEW}````\n\nIt asks for one topic.",
        f"Here it is.\n\n{py(D_NEW, 'markdown')}\nIt asks for one topic.",
        f"````markdown\n{D_NEW}````\n\nAn example:\n\n{py(TICKET, '')}",
    ],
    (D_OLD, "markdown", None): [
        D_NEW,
        py(
            "# Triage\n\nRead the ticket, and name its one main topic.\n\n[... the rest is unchanged ...]\n",
            "md",
        ),
    ],
    (T_OLD, "text", T_NEW): [
        f"{py(T_NEW, 'text')}\nExample output:\n\n{py(TICKET, 'text')}",
        f"{py(T_NEW, '')}\nFor example, it gives:\n\n{py(TICKET, '')}",
        f"**Original:**\n{py(T_OLD, '')}\n**Improved:**\n{py(T_NEW, '')}",
        f"{py(T_NEW, '')}\n"
        + "- It says which topic is meant, so that the model does not list several.\n" * 5,
    ],
    **{
        (T_OLD, "text", text): [py(text, "")]
        for text in ("... and so night falls\n", "Go.\n...\n[rest of the ticket]\n(leave names unchanged)\n")
    },
    (T_OLD, "text", "Give one label.\n"): [
        f"It failed on this example:\n{py(TICKET, '')}\nA new one, which mends the output:\n"
        + py("Give one label.\n", "")
    ],
    (T_OLD, "text", "Name the topic.\n"): [
        py("Name the topic.\n", "") + "\nThe old one said more than a model needs, so I cut it to one order."
    ],
    (F_OLD, "python", F_NEW): [
        f"### `main.py`\n{py(MAIN2)}\n### `src/lib.py`\n{py(LIB2)}",
        f"**main.py**\n\nIt skips even numbers.\n\n{py(MAIN2)}\n**lib.py**\n\nIt stops early.\n\n{py(LIB2)}",
        f"{bundle.header('main.py')}{py(MAIN2)}\n{bundle.header('src/lib.py')}{py(LIB2)}",
        py(f"# main.py\n{MAIN2}") + py(f"# File: src/lib.py\n{LIB2}"),
        py(MAIN2, "python:main.py") + py(LIB2, 'python title="src/lib.py"'),
        f"{py(F_NEW)}\nThe key change in `src/lib.py`:\n{py(FASTER)}",
        f"{py(F_NEW)}\nThen run main.py:\n{py('python main.py' + chr(10), 'bash')}",
        f"{py(F_NEW)}\nThe output of main.py:\n{py(OUTPUT, '')}",
        f"main.py\n{py(MAIN2)}\nsrc/lib.py\n{py(LIB2)}\nTo time main.py:\n{py(USAGE)}",
    ],
    (F_OLD, "python", F_LIB): [
        f"Since main.py calls it so often, I changed src/lib.py:\n{py(LIB2)}",
        f"This part of main.py is fine:\n{py(COUNT)}\n{py(bundle.header('src/lib.py') + LIB2)}",
        py(bundle.join({"main.py": "# (unchanged)\n", "src/lib.py": LIB2})),
        py(bundle.join({"main.py": "", "src/lib.py": LIB2})),
    ],
    (
        bundle.join({"main.py": MAIN, "hint.md": T_OLD}),
        "python",
        bundle.join({"main.py": MAIN2, "hint.md": "# Keep names unchanged\n"}),
    ): [
        f"## 1. Updated main.py\n{py(MAIN2)}\n## 2. Updated hint.md\n"
        + py("# Keep names unchanged\n", "text")
    ],
    (F_OLD, "python", None): [f"main.py\n{py(MAIN2)}\nsrc/lib.py\n{eliding('# ... rest unchanged')}"],
}


def read(reply, parent, language):
    try:
        return frozen.graft(parent, child_in(Reply(reply), parent, language))
    except CandidateError:
        return None


@pytest.mark.parametrize(
    ("parent", "language", "meant", "reply"),
    [
        pytest.param(*case, reply, id=f"{group}.{number}")
        for group, (case, replies) in enumerate(CASES.items())
        for number, reply in enumerate(replies)
    ],
)
def test_a_rewrite_gives_the_child_that_was_meant(parent, language, meant, reply):
    assert read(reply, parent, language) == meant
    assert read(reply.replace("\n", "\r\n"), parent, language) == meant
    if language == "text" and meant:
        assert text_in(Reply(reply), parent) == meant.strip()


def _read(reply, parent):
    return child_in(Reply(py(reply)), parent, "python")


def test_a_new_import_reaches_a_block_inside_a_function():
    parent = marked("def f():\n", "    return 2\n", "", "    #")
    child = _read("import math\n\n" + parent.replace("return 2", "return math.e"), parent)
    assert child == parent.replace("return 2", "import math\n    return math.e")


@pytest.mark.parametrize(
    ("head", "body", "tail"),
    [("class A:\n", "    def f(self):\n        return 2\n", ""), ("X = [\n", "    2,\n", "]\n")],
    ids=["a class", "a list"],
)
def test_a_new_import_that_a_block_cannot_take_is_named(head, body, tail):
    parent = marked(head, body, tail, "    #")
    with pytest.raises(CandidateError, match=r"frozen text.*adds math"):
        _read("import math\n\n" + parent.replace("2", "math.e"), parent)


def test_a_child_that_relies_on_an_addition_to_a_frozen_file_is_told_so():
    files = {"main.py": marked("", "def f():\n    return 1\n", ""), "util.py": "X = 1\n"}
    main = marked("", "from util import g\n\ndef f():\n    return g()\n", "")
    new = {"main.py": main, "util.py": "X = 1\n\ndef g():\n    return 2\n"}
    with pytest.raises(CandidateError, match=r"frozen text.*adds g"):
        _read(bundle.join(new), bundle.join(files))
    unused = new | {"main.py": files["main.py"].replace("1", "3")}
    assert bundle.split(_read(bundle.join(unused), bundle.join(files)))["util.py"] == "X = 1\n"


@pytest.mark.parametrize(
    "said",
    [
        "I'm sorry, but I can't help with that.",
        "I apologize, I do not have enough examples.",
        "Unfortunately the examples are missing.",
        "Sure! Sort the ticket by team.",
        'Looking at the examples, each has a team. The instruction was most likely: **"Name the team."**',
        "Each output is a team.\n\nSo the original instruction was: name the team.",
    ],
)
def test_talk_with_no_fence_is_not_an_instruction(said):
    with pytest.raises(CandidateError, match="no fenced block"):
        text_in(Reply(said), "Name the team.")


@pytest.mark.parametrize("said", ["Name the right team.", "I would be grateful if you named the team."])
def test_an_instruction_with_no_fence_is_taken(said):
    assert text_in(Reply(said), "Name the team.") == said
