"""The parameters of a Gymnasium environment: their text, their random mutation, and a model's replies."""

import enum
import json
from random import Random
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, model_validator

from ulmus.core.errors import CandidateError
from ulmus.core.model import Reply
from ulmus.core.records import Individual, Status
from ulmus.llm_poet.gym.mutation import mutated
from ulmus.llm_poet.gym.parameters import Parameters
from ulmus.llm_poet.gym.prompts import Prompts, values_of
from ulmus.llm_poet.pairs import Birth


class Weather(enum.Enum):
    DRY = "dry"
    WET = 'w"et'


class Pit(BaseModel):
    kind: Literal["pit"] = "pit"
    width: float = Field(gt=0, lt=1)


class Wall(BaseModel):
    kind: Literal["wall"] = "wall"
    bricks: int = Field(2, ge=2, multiple_of=2)


class Track(BaseModel):
    gravity: float = 9.8
    laps: int = Field(1, ge=1, le=3, alias="Laps")
    night: bool = False
    weather: Weather = Weather.DRY
    wind: float | None = Field(None, ge=0, le=0.001)
    span: tuple[int, float] = (1, 2.0)
    tags: set[Literal["ice", "mud", "oil"]] = set()
    obstacles: list[Annotated[Pit | Wall, Field(discriminator="kind")]] = Field([], max_length=3)
    name: str = "first"

    @model_validator(mode="after")
    def _not_both(self):
        if self.night and self.laps == 3:
            raise ValueError("three laps need daylight")
        return self


TRACKS = Parameters(Track)
FIRST = TRACKS.of_seed({})


def test_random_mutation_reaches_every_kind_of_field_and_keeps_to_the_model():
    rng, line = Random(0), [FIRST]
    for _ in range(300):
        line.append(mutated(TRACKS, line[-1], rng))
        assert line[-1] != line[-2]
    tracks = list(map(Track.model_validate_json, line))
    changed = {name for track in tracks for name, value in track if value != getattr(tracks[0], name)}
    assert changed == Track.model_fields.keys() - {"name"}
    assert {type(one) for track in tracks for one in track.obstacles} == {Pit, Wall}


def test_a_number_at_its_bound_moves_inwards_and_sometimes_far():
    class Dial(BaseModel):
        level: float = Field(0, ge=0, le=1)

    dials, rng = Parameters(Dial), Random(0)
    levels = [json.loads(mutated(dials, dials.of_seed({}), rng))["level"] for _ in range(300)]
    assert sum(level > 0.8 for level in levels) > 10 and sum(level < 0.3 for level in levels) > 100


def test_equal_parameters_have_one_text():
    texts = {
        TRACKS.of_seed(seed)
        for seed in (
            Track(tags={"oil", "ice"}, gravity=2),
            {"gravity": 2, "tags": ["oil", "ice"]},
            '{"tags":["ice","oil"],"gravity":2e0}',
        )
    }
    assert len(texts) == 1 and '["ice", "oil"]' in texts.pop()


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"Laps": 9}, "Laps: Input should be less than or equal to 3, and it is 9"),
        ({"Laps": 3, "night": True}, "three laps need daylight"),
        ({"obstacles": [{"kind": "wall", "brick": 4}]}, "no parameter"),
        ({"name": "x" * 20_000}, "may have 20,000"),
        ({"gravity": "inf"}, "not finite"),
        ({"span": [10**400, 1]}, "span.0 is too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_values_are_a_failure_that_names_them(values, reason):
    with pytest.raises(CandidateError, match=reason):
        TRACKS.checked(values)


@pytest.mark.parametrize(
    "text",
    [
        '{"a": {"b": 1}}',
        "{a: {'b': 1,}, // harder\n} I kept {the rest}.",
        'Here it is: {"a": {"b": 1}}. Enjoy!',
        '<think>{"a": 0}</think>The parent was\n```json\n{"a": 0}\n```\nMine:\n'
        '```\n{"a": {"b": 1}}\n```\nIn {short}.',
    ],
)
def test_a_reply_is_read_with_or_without_a_fence(text):
    assert values_of(Reply(text)) == {"a": {"b": 1}}


@pytest.mark.parametrize(
    "reply",
    [
        Reply("no"),
        Reply('{"a": {"b": 1}, "c"', "length"),
        Reply('{"a":' * 5000),
        Reply("", "refused"),
    ],
    ids=lambda reply: reply.text[:12],
)
def test_a_useless_reply_is_a_failure(reply):
    with pytest.raises(CandidateError):
        values_of(reply)


def test_what_a_reply_leaves_out_of_a_nested_model_is_the_parents():
    class Wind(BaseModel):
        speed: float = 0
        gust: float = 0

    class Day(BaseModel):
        wind: Wind | None = None
        obstacle: Pit | Wall = Wall()

    days = Parameters(Day)
    parent = days.of_seed({"wind": {"speed": 5, "gust": 7}})
    merged = days.merged(parent, {"wind": {"speed": 6}, "obstacle": {"kind": "pit", "width": 0.5}})
    assert Day.model_validate_json(days.checked(merged)) == Day(
        wind=Wind(speed=6, gust=7), obstacle=Pit(width=0.5)
    )


def test_a_model_that_does_not_read_back_its_own_json_is_refused():
    class Lossy(BaseModel):
        gravity: float = Field(1, serialization_alias="g")

    with pytest.raises(CandidateError, match="no parameter 'g'"):
        Parameters(Lossy).of_seed({})


def test_a_small_model_can_write_only_another_environment_of_the_same_shape():
    parent = Individual(
        id=0, genome=TRACKS.of_seed({"obstacles": [{"kind": "pit", "width": 0.5}]}), status=Status.OK
    )
    for seed in range(40):
        form = Prompts(TRACKS, "").to_continue(Birth(1, parent, rng := Random(seed)), []).form
        spelt = (part if isinstance(part, str) else rng.choice(part.pattern.split("|")) for part in form)
        values = json.loads("".join(spelt).replace("\\.", ".").replace("\\-", "-").replace("\\\\", "\\"))
        if not (values["night"] and values["Laps"] == 3):
            assert TRACKS.checked(values) != parent.genome
