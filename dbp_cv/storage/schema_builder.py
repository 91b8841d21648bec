"""Declare a stored JSON object: each key's type, and the attribute that holds its value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model


@dataclass(frozen=True)
class Key:
    """A stored key that has a default, or whose attribute has another name."""

    value_type: Any
    attribute: str | None = None  # None if the attribute has the key's name.
    default: Any = ...  # The value for a file that lacks the key. With `...`, it is required.


class StoredObject(BaseModel):
    """A validated JSON object. Its fields have the attributes' names, and the keys as aliases."""

    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True, defer_build=True)
    factory: ClassVar[Callable[..., Any]]


def define_object(factory: Callable[..., Any], /, **keys: Any) -> Any:
    """Return the schema of an object, whose attributes `factory` takes as keyword arguments.

    Each of `keys` is a stored key. Its value is a `Key`, or just the type if the key is required
    and the attribute has the same name.
    """
    fields: dict[str, Any] = {}
    for name, declaration in keys.items():
        key = declaration if isinstance(declaration, Key) else Key(declaration)
        fields[key.attribute or name] = (key.value_type, Field(key.default, alias=name))
    schema: Any = create_model(factory.__name__, __base__=StoredObject, **fields)
    schema.factory = staticmethod(factory)
    return schema


def define_tuple(item_type: Any) -> Any:
    """Return the type of a JSON array of `item_type`, which may be computed at run time."""
    return tuple[item_type, ...]


def build_array_validator(dtype_kind: str, dimension_count: int) -> AfterValidator:
    """Return a validator of a NumPy array's `dtype.kind` and number of dimensions."""

    def check_array(array: np.ndarray) -> np.ndarray:
        if (array.dtype.kind, array.ndim) != (dtype_kind, dimension_count):
            raise ValueError(
                f"not an array of kind {dtype_kind} with {dimension_count} dimension(s)"
            )
        return array

    return AfterValidator(check_array)


def decode_object(schema: type[StoredObject], document: dict[str, Any]) -> Any:
    """Validate `document`, which has stored keys, and return the object that it represents."""
    return _build_value(schema.model_validate(document))


def encode_object(schema: type[StoredObject], source: Any) -> dict[str, Any]:
    """Return the document of `source`, which is an object or a dict of its attributes."""
    validated = schema.model_validate(source, from_attributes=True, by_alias=False, by_name=True)
    return validated.model_dump(by_alias=True)


def _build_value(value: Any) -> Any:
    if isinstance(value, StoredObject):
        return type(value).factory(**{attribute: _build_value(item) for attribute, item in value})
    return tuple(map(_build_value, value)) if isinstance(value, tuple) else value
