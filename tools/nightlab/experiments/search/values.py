"""A configuration as a proposer gave it, held to the declared parameters."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from nightlab.contract.errors import LabError, suggest
from nightlab.experiments.search.spec import Parameter, SearchSpec, Value
from nightlab.record.strict_json import Json


def _spelling(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "").replace(" ", "")


def _no_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _checked(name: str, parameter: Parameter, given: object) -> Value:
    if parameter.type == "choice":
        for choice in parameter.choices:
            if given == choice or str(given).lower() == str(choice).lower():
                return choice
        raise LabError(f"`{name}` must be one of {', '.join(map(str, parameter.choices))}.")
    bounds = Field(ge=parameter.low, le=parameter.high)
    kinds: dict[str, Any] = {
        "bool": bool,
        "int": Annotated[int, bounds, BeforeValidator(_no_switch)],
        "float": Annotated[float, bounds, BeforeValidator(_no_switch)],
    }
    try:
        value: Value = TypeAdapter(kinds[parameter.type]).validate_python(given)
    except ValidationError as error:
        raise LabError(f"`{name}`: {error.errors()[0]['msg']}.") from None
    return value


def validated(spec: SearchSpec, given: object) -> tuple[dict[str, Value], list[str]]:
    """The values under their declared names, and the names that had to be repaired."""
    if not isinstance(given, Mapping):
        raise LabError('`parameters` must be an object, such as {"name": 1}.')
    names = {
        _spelling(spelling): name
        for name, parameter in spec.parameters.items()
        for spelling in (*parameter.aliases, name)
    }
    values: dict[str, Value] = {}
    repairs = []
    for key, value in given.items():
        name = key if key in spec.parameters else names.get(_spelling(key))
        if name is None:
            raise LabError(f"`{key[:60]}` is no parameter. {suggest(key[:60], spec.parameters)}")
        if name in values:
            raise LabError(f"`{name}` is given twice, under two names.")
        values[name] = _checked(name, spec.parameters[name], value)
        repairs += [f"{key} -> {name}"] if key != name else []
    return values, repairs


def halved(spec: SearchSpec, values: Mapping[str, Value], failure: str) -> dict[str, Value]:
    """The values with those halved, down to their floor, that the spec says may fix a failure."""
    smaller = dict(values)
    for name, parameter in spec.parameters.items():
        if failure in parameter.halve_for:
            half = max(float(values[name]) / 2, parameter.low or 0)
            smaller[name] = int(half) if parameter.type == "int" else half
    return smaller


def halfway(
    spec: SearchSpec, start: Mapping[str, Value], end: Mapping[str, Value]
) -> dict[str, Value]:
    """Numbers halfway from `start` to `end`, and everything else as at `start`."""
    between = dict(start)
    for name, parameter in spec.parameters.items():
        if parameter.type in ("int", "float"):
            a, b = float(start[name]), float(end[name])
            middle = (a * b) ** 0.5 if parameter.log else (a + b) / 2
            between[name] = (
                start[name] if a == b else round(middle) if parameter.type == "int" else middle
            )
    return between


def json_schema(spec: SearchSpec) -> Json:
    """Of a whole proposal, for a model that can be held to one."""
    values = {name: _schema(parameter) for name, parameter in spec.parameters.items()}
    proposal = {"parameters": _closed(values), "hypothesis": {"type": "string", "maxLength": 200}}
    return _closed(proposal)


def _closed(properties: Json) -> Json:
    required = list(properties)
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _schema(parameter: Parameter) -> Json:
    if parameter.low is None or parameter.high is None:
        return {"enum": list(parameter.options)}
    if parameter.type == "int":
        return {"type": "integer", "minimum": int(parameter.low), "maximum": int(parameter.high)}
    return {"type": "number", "minimum": parameter.low, "maximum": parameter.high}


def described(spec: SearchSpec) -> Iterator[str]:
    for name, parameter in spec.parameters.items():
        numeric = parameter.low is not None and parameter.high is not None
        allowed = f"{parameter.low:g} to {parameter.high:g}" if numeric else list(parameter.options)
        yield f"- {name} ({parameter.type}): {allowed}"
