"""From a recipe's name or file, and `KEY=VALUE` overrides, to a checked `Recipe`."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from distill_depth.config.schema import BUDGETS, Recipe, Term
from distill_depth.errors import UserError, unknown_name
from distill_depth.io.folders import PathLike
from distill_depth.io.yaml_files import MAX_BYTES, parse_yaml

RecipeSource = PathLike | Recipe
Overrides = Iterable[str] | Mapping[str, Any]
DEFAULT_STEPS = 4000
_SHIPPED = Path(str(resources.files("distill_depth.recipes")))


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


def describe_recipe(name: str) -> str:
    """The comment that opens a shipped recipe."""
    return (_SHIPPED / f"{name}.yaml").read_text("utf-8").partition("\n")[0].lstrip("# ")


def load_recipe(source: RecipeSource, overrides: Overrides = ()) -> Recipe:
    """Defaults, then the recipe and those that it `extends`, then the overrides."""
    if isinstance(source, Recipe):
        settings, origin = source.model_dump(), "the recipe"
    else:
        settings, origin = _read(Path(source), Path(), ()), f"recipe {source}"
        _validate(settings, origin)
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse, overrides)
    for key, value in pairs:
        for part in reversed(key.split(".")):
            value = {part: value}
        settings, origin = _layer(settings, value), "the settings given"
    if all(settings.get(name) is None for name in BUDGETS):
        settings["steps"] = DEFAULT_STEPS
    return _validate(settings, origin)


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _read(name: Path, folder: Path, chain: tuple[Path, ...]) -> dict[str, Any]:
    if str(name).lower() in recipe_names():
        path = _SHIPPED / f"{str(name).lower()}.yaml"
    elif not (path := folder / name).is_file():
        if name.suffix:
            raise UserError(f"The recipe file {path} does not exist.")
        raise unknown_name("recipe", str(name), recipe_names())
    if path.resolve() in chain:
        raise UserError(f"The recipe {path} extends itself.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is too large for a recipe (over {MAX_BYTES:,} bytes).")
    own = parse_yaml(path.read_bytes(), f"The recipe {path}")
    if not isinstance(own, dict):
        raise UserError(f"The recipe {path} must hold `key: value` lines.")
    if (parent := own.pop("extends", None)) is not None:
        return _layer(_read(Path(str(parent)), path.parent, (*chain, path.resolve())), own)
    # A recipe that stands alone states its own terms, rather than adding to the default ones.
    defaults = Recipe().model_dump()
    for terms in ("loss", "relative_loss"):
        if terms in own:
            defaults[terms] = {}
    if isinstance(own.get("distil"), dict) and "hints" in own["distil"]:
        defaults["distil"]["hints"] = {}
    return _layer(defaults, own)


def _parse(override: str) -> tuple[str, Any]:
    key, equals, value = override.partition("=")
    if not equals:
        raise UserError(f"'{override}' is not a setting. Write KEY=VALUE, as in batch_size=16.")
    return key.strip(), parse_yaml(value, f"The value of {key}")


def _layer(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    if any(changes.get(name) is not None for name in BUDGETS):
        base = {**base, **dict.fromkeys((*BUDGETS, "step_range"))}
    model = changes.get("model")
    # Options belong to one part and would break the part that replaces it.
    for part in ("encoder", "decoder"):
        if isinstance(model, dict) and isinstance(old := base["model"], dict):
            replaced = model.get(part) not in (None, old.get(part))
            base = {**base, "model": old | ({f"{part}_options": {}} if replaced else {})}
    return _merge(base, changes)


def _merge(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: _merge(base.get(key), value) for key, value in changes.items()}
    if isinstance(base, dict) and "weight" in base and changes is not None:
        return {**base, "weight": changes}
    if isinstance(base, int | float | str) and isinstance(changes, dict):
        return {"weight": base, **changes}
    return changes


def _validate(settings: dict[str, Any], origin: str) -> Recipe:
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            parent = key.rpartition(".")[0]
            known = list(_keys(Recipe))
            if parent and parent not in known:
                known += [f"{parent}.{name}" for name in Term.model_fields]
            raise UserError(f"In {origin}: {unknown_name('setting', key, known)}") from None
        given = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r})"
        raise UserError(f"In {origin}: {key or 'recipe'}: {problem['msg']}{given}.") from None


def _keys(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{prefix}{name}.")
