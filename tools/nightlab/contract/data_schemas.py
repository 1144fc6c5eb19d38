"""The JSON Schema of an event's `data`, worked out from the class that declares it."""

import ast
import functools
import inspect
import sys
from collections.abc import Mapping, Sequence
from itertools import pairwise
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, is_typeddict

from nightlab.contract.events.base import EventData
from nightlab.contract.events.logged import Logged

Schema = dict[str, Any]

_PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def data_schema(kind: type[EventData]) -> Schema:
    """A variant's holds only what it adds to its kind."""
    owners = kind.__mro__[-3::-1] if "TYPE" in vars(kind) else [kind]
    properties, required = {}, []
    for owner in owners:
        for name, annotation in owner.__annotations__.items():
            key, default = name.removesuffix("_"), getattr(owner, name, property())
            properties[key] = _of(annotation) | _described(owner).get(name, {})
            if isinstance(default, property):
                required.append(key)
            else:
                properties[key]["default"] = [] if default == () else default
    schema: Schema = {"description": kind.__doc__, "type": "object"}
    if not issubclass(kind, Logged):
        schema |= {"required": required, "properties": properties}
    branch = schema
    for mark, variant in kind.VARIANTS.items() if "TYPE" in vars(kind) else ():
        own = data_schema(variant)
        branch |= {"if": {"required": [mark]}, "then": own, "else": {}} if mark else own
        branch = branch.get("else", {})
    return schema


def _of(annotation: Any) -> Schema:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return {"enum": list(parts)}
    if origin in (Union, UnionType):
        return {"anyOf": list(map(_of, parts))}
    if origin in (list, Sequence):
        return {"type": "array", "items": _of(parts[0])}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": _of(parts[1])}
    if is_typeddict(annotation):
        keys = {key: _of(each) for key, each in annotation.__annotations__.items()}
        required = [key for key in keys if key in annotation.__required_keys__]
        return {"type": "object", "required": required, "properties": keys}
    return {} if annotation is Any else {"type": _PLAIN[annotation]}


@functools.cache
def _classes(module: str) -> dict[str, ast.ClassDef]:
    nodes = ast.walk(ast.parse(inspect.getsource(sys.modules[module])))
    return {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}


def _described(owner: type) -> dict[str, Schema]:
    """Python keeps no docstring of a field, so they are read from the source."""
    return {
        ast.unparse(field.target): {"description": ast.literal_eval(after.value)}
        for field, after in pairwise(_classes(owner.__module__)[owner.__name__].body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
