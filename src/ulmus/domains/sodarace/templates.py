"""Edits that keep a walker valid: grow a joint, link two joints, move a joint, tune a muscle."""

import ast
from random import Random

from ulmus.core.errors import failed
from ulmus.core.operator import Template
from ulmus.core.records import Individual, Status
from ulmus.domains.sodarace.body import MAX_AMPLITUDE, MAX_JOINTS, MAX_LINKS_ON_A_JOINT, read_body
from ulmus.edits.python import Source

_AMPLITUDES = tuple(str(n) for n in range(1, MAX_AMPLITUDE + 1))
_PHASES = tuple(f"0.{n}" for n in range(10))
_MOTION = (", ", _AMPLITUDES, ", ", _PHASES)
_REACH = 25  # how far outside the present body a joint may be put


def template(parent: Individual, rng: Random) -> Template:
    program = _Program(parent)
    weights = {
        program.grow: 4 if program.end and len(program.free) > 1 and len(program.names) < MAX_JOINTS else 0,
        program.link: 1 if program.end and program.unlinked else 0,
        program.move: 3 if program.joint_calls else 0,
        program.tune: 2 if program.muscle_calls else 0,
    }
    if not any(weights.values()):
        raise failed("the parent has no call of the builder to edit", Status.UNPARSED)
    return rng.choices(list(weights), list(weights.values()))[0](rng)


class _Program:
    """A walker program and the body that it built. Any program will do, with loops and helpers too."""

    def __init__(self, parent: Individual) -> None:
        self.source = Source(parent.genome)
        self.body = read_body(parent.data)
        self.joint_calls = [call for call in self._calls("add_joint") if len(call.args) == 2]
        self.muscle_calls = [call for call in self._calls("add_muscle") if len(call.args) >= 2]

        # New lines go before the closing `return BUILDER.get_walker()`.
        self.end: ast.Return | None = None
        self.builder = ""
        statements = [
            statement
            for node in self.source.tree.body
            if isinstance(node, ast.FunctionDef) and node.name == "make_walker"
            for statement in node.body
        ]
        match statements:
            case [*_, ast.Return(ast.Call(ast.Attribute(ast.Name(builder), "get_walker"))) as end]:
                self.end, self.builder = end, builder

        # A handle is the joint's number, which serves where the joints have no names of their own.
        names = [
            ast.unparse(statement.targets[0])
            for statement in statements
            if isinstance(statement, ast.Assign) and statement.value in self.joint_calls
        ]
        count = len(self.body.joints)
        self.names = names if len(set(names)) == len(names) == count else [str(n) for n in range(count)]

        neighbours = self.body.neighbours()
        self.free = [joint for joint in range(count) if len(neighbours[joint]) < MAX_LINKS_ON_A_JOINT]
        partners = {a: [b for b in self.free if b != a and b not in neighbours[a]] for a in self.free}
        self.unlinked = {joint: others for joint, others in partners.items() if others}

    def grow(self, rng: Random) -> Template:
        number = len(self.names)
        while f"j{number}" in self.source.text:
            number += 1
        # Each muscle chooses from its own half of the joints, so the two cannot coincide.
        anchors = [self.names[joint] for joint in rng.sample(self.free, len(self.free))]
        muscle = f"{self.builder}.add_muscle(j{number}, "
        return self._append(
            (f"j{number} = {self.builder}.add_joint(", *self._place()),
            (muscle, tuple(anchors[0::2]), *_MOTION),
            (muscle, tuple(anchors[1::2]), *_MOTION),
        )

    def link(self, rng: Random) -> Template:
        joint, others = rng.choice(list(self.unlinked.items()))
        partners = tuple(self.names[other] for other in others)
        return self._append((f"{self.builder}.add_muscle({self.names[joint]}, ", partners, *_MOTION))

    def move(self, rng: Random) -> Template:
        call = rng.choice(self.joint_calls)
        return self._rewrite(call, self.source.start(call.args[0]), self._place())

    def tune(self, rng: Random) -> Template:
        call = rng.choice(self.muscle_calls)
        return self._rewrite(call, self.source.end(call.args[1]), _MOTION)

    def _calls(self, method: str) -> list[ast.Call]:
        return [
            node
            for node in ast.walk(self.source.tree)
            if isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr == method
        ]

    def _place(self) -> tuple[str | tuple[str, ...], ...]:
        xs, ys = (
            tuple(str(n) for n in range(round(min(axis)) - _REACH, round(max(axis)) + _REACH + 1))
            for axis in zip(*self.body.joints, strict=True)
        )
        return xs, ", ", ys

    def _rewrite(self, call: ast.Call, start: int, parts: tuple[str | tuple[str, ...], ...]) -> Template:
        """Replace the call's text from `start` to its closing bracket."""
        return Template(self.source.text[:start], (*parts, ")"), self.source.text[self.source.end(call) :])

    def _append(self, *calls: tuple[str | tuple[str, ...], ...]) -> Template:
        assert self.end is not None
        at = self.source.start(self.end)
        line_break = "\n" + self.source.indent(self.end)
        parts = [part for call in calls for part in (*call, ")" + line_break)]
        return Template(self.source.text[:at], (*parts[:-1], ")"), line_break + self.source.text[at:])
