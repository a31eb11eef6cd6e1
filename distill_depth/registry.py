"""Named parts that recipes refer to and that users add to."""

from collections.abc import Callable
from typing import Generic, TypeVar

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


def _origin(part: object) -> tuple[object, object]:
    return getattr(part, "__module__", None), getattr(part, "__qualname__", id(part))
