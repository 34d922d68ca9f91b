"""The puzzles that come with Ulmus. They are also the examples in its prompts."""

from ulmus.domains.puzzles.puzzle import split_pair

_PAIRS = {
    "Multiples": '''\
def sat(numbers: List[int], step=3, count=5):
    return len(set(numbers)) >= count and all(n % step == 0 for n in numbers)


def sol(step=3, count=5):
    """Find at least count different multiples of step."""
    numbers = [step * i for i in range(count)]
    return numbers
''',
    "Palindrome": '''\
def sat(text: str, word="level up"):
    return word in text and text == text[::-1]


def sol(word="level up"):
    """Find a palindrome that contains the word."""
    return word + word[::-1]
''',
    "SquareAbove": '''\
def sat(n: int, limit=500):
    return n > limit and round(n**0.5) ** 2 == n


def sol(limit=500):
    """Find a square number above the limit."""
    root = int(limit**0.5) + 1
    return root * root
''',
    "Staircase": '''\
def sat(steps: List[int], gap=4, length=6):
    return len(steps) == length and all(b - a >= gap for a, b in zip(steps, steps[1:]))


def sol(gap=4, length=6):
    """Find a list of that length in which each number is at least gap more than the last."""
    return list(range(0, gap * length, gap))
''',
    "Initials": '''\
def sat(words: List[str], name="elm"):
    return "".join(word[0] for word in words) == name and all(len(word) > 2 for word in words)


def sol(name="elm"):
    """Find words of three letters or more whose initials spell the name."""
    return [letter + "at" for letter in name]
''',
}

PUZZLES = tuple(split_pair(text, name) for name, text in _PAIRS.items())

# The second of them, and a change of it, as the paper's Listing 6 shows a model.
CHANGE = (
    _PAIRS["Palindrome"],
    '''\
def sat(text: str, word="level up"):
    return word in text and text == text[::-1] and len(text) % 2 == 1


def sol(word="level up"):
    """Find a palindrome of odd length that contains the word."""
    return word + "-" + word[::-1]
''',
)
