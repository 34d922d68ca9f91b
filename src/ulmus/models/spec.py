"""What a user says of one model: which it is, how it samples, and how it is reached."""

import difflib
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ulmus.core.errors import unknown


def _address(url: str) -> str:
    parts = urlsplit(url := url.strip())
    if (
        parts.scheme not in ("http", "https", "grpc", "grpcs")
        or not parts.hostname
        or parts.port == 0
        or re.search(r"\s", url)
    ):
        raise ValueError("It should be an address such as http://localhost:8080/v1 or grpc://localhost:8001")
    if parts.username or parts.password or parts.query:
        raise ValueError("It is stored with the run, so it may hold no password or query. Use api_key_env")
    return re.sub(r"(/chat)?/completions$|/responses$|/v1/messages$", "", url.rstrip("/"))


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}|[a-z_]{1,32}", name := name.strip(" ${}")):
        raise ValueError("It should be the name of a variable, such as MY_API_KEY, and not the key itself")
    return name


def _dtype(given: object) -> str | None:
    """Takes torch's own types too, the usual short names, and `auto` for the default."""
    name = str(given or "auto").strip().lower().removeprefix("torch.")
    return {"auto": None, "fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}.get(name, name)


EFFORTS = "none", "minimal", "low", "medium", "high", "xhigh", "max"


def check_effort(effort: str | None) -> None:
    """A service may have levels of its own, so only a near miss of a usual one is refused."""
    if effort and effort not in EFFORTS and difflib.get_close_matches(effort, EFFORTS, cutoff=0.75):
        raise unknown("reasoning effort", effort, EFFORTS)


Rate = Annotated[float, Field(ge=0, le=10**9)]


class Service(BaseModel):
    """How a model is reached. None of this decides what it writes, so all may change on a resume."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    api_base: Annotated[str, AfterValidator(_address)] | None = None
    api_key_env: Annotated[str, AfterValidator(_variable)] | None = None
    # Dollars for a million tokens of the prompt, of the reply and, optionally, of a cached prompt.
    price: (
        Annotated[
            tuple[Rate, ...],
            BeforeValidator(
                lambda rates: re.split(r"[\s,/;]+", rates.strip()) if isinstance(rates, str) else rates
            ),
            Field(min_length=2, max_length=3),
        ]
        | None
    ) = None
    concurrency: int | None = Field(None, ge=1, le=1024)
    request_timeout: float | None = Field(None, gt=0, le=10**6)
    patience: float | None = Field(None, ge=0, le=10**7)
    skip_failing: bool | None = None


class Sampling(BaseModel):
    temperature: float | None = Field(None, ge=0, le=100)
    top_p: float | None = Field(None, gt=0, le=1)
    max_tokens: int | None = Field(None, ge=1, le=1_000_000)
    reasoning_effort: Annotated[str, AfterValidator(str.lower), Field(pattern="^[a-zA-Z]{1,16}$")] | None = (
        None
    )
    # The number type of an `hf:` model.
    dtype: Annotated[Literal["int8", "float32", "bfloat16", "float16"] | None, BeforeValidator(_dtype)] = None


class ModelSpec(Service, Sampling):
    model_config = ConfigDict(extra="forbid")

    name: str
    weight: float = Field(1.0, ge=0, le=10**9)
    api_key: str | None = Field(None, exclude=True, repr=False)  # never stored

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        """`KIND:NAME`, or `KIND:NAME@ADDRESS`."""
        given = {"name": given} if isinstance(given, str) else given
        if not isinstance(given, dict):
            return given
        given = {str(key).strip().lower().replace("-", "_"): value for key, value in given.items()}
        if not isinstance(given.get("name"), str):
            return given
        # Triton's own tools write an address with no scheme, and its models have no @ in their names.
        name = re.sub(r"(?i)^(triton:[^@]*@)(?!\w+://)", r"\1grpc://", given["name"].strip())
        name, *address = re.split(r"@(?=(?:http|grpc)s?://)", name, maxsplit=1)
        kind, colon, rest = name.partition(":")
        name = f"{kind.lower()}:{rest.strip()}" if colon else name
        return {**given, "name": name, **({"api_base": address[0]} if address else {})}

    def over(self, *defaults: BaseModel | None) -> Self:
        """With what it leaves open taken from the first of the defaults that has it."""
        spec = self
        for other in filter(None, defaults):
            unset = [name for name, value in spec if value is None]
            if spec.api_key or spec.api_key_env:  # two ways to give one key
                unset = [name for name in unset if not name.startswith("api_key")]
            spec = spec.model_copy(update={name: getattr(other, name, None) for name in unset})
        return spec

    def decisive(self, *without: str) -> dict[str, Any]:
        return self.model_dump(exclude={*Service.model_fields, *without}, exclude_defaults=True)

    def __str__(self) -> str:
        extras = ", ".join(f"{name} {value}" for name, value in self.decisive("name").items())
        return f"{self.name} ({extras})" if extras else self.name


def decisive(setting: object) -> object:
    """What a resumed run compares of a setting's value: all but how its models are reached."""
    if isinstance(setting, tuple):
        return list(map(decisive, setting))
    return setting.decisive() if isinstance(setting, ModelSpec) else setting
