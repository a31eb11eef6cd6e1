"""Named parts that recipes refer to and that users add to."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from distill_depth.errors import UserError, unknown_name

Part = TypeVar("Part")


class Registry(Generic[Part]):
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._parts: dict[str, Part] = {}

    def register(self, name: str) -> Callable[[Part], Part]:
        """A decorator that files a part under `name`."""

        def add(part: Part) -> Part:
            taken = self._parts.get(name)
            # A notebook cell that runs twice redefines its own part, which is no clash.
            if taken is not None and _origin(taken) != _origin(part):
                raise UserError(f"The {self.kind} name '{name}' is taken.")
            self._parts[name] = part
            return part

        return add

    def __getitem__(self, name: str) -> Part:
        if name not in self._parts:
            raise unknown_name(self.kind, name, self._parts)
        return self._parts[name]

    def __contains__(self, name: str) -> bool:
        return name in self._parts

    def names(self) -> list[str]:
        return sorted(self._parts)


def typed_options(part: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Options from a recipe as the types that the part declares, so `skips: flase` is no `True`."""
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    typed, parameters = dict(options), inspect.signature(part).parameters if options else {}
    for name in options.keys() & parameters.keys():
        kind = parameters[name].annotation
        if isinstance(kind, str):  # under `from __future__ import annotations`
            kind = {"bool": bool, "int": int, "float": float}.get(kind, Any)
        if kind is inspect.Parameter.empty:
            continue
        try:
            adapter = TypeAdapter(kind, config=ConfigDict(arbitrary_types_allowed=True))
            typed[name] = adapter.validate_python(options[name])
        except ValidationError as error:
            raise TypeError(f"{name}={options[name]!r}: {error.errors()[0]['msg']}") from None
    return typed


def _origin(part: object) -> tuple[object, object]:
    return getattr(part, "__module__", None), getattr(part, "__qualname__", id(part))
