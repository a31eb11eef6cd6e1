"""Reading and writing YAML 1.2, which refuses a repeated key and reads 1e-4 as people mean it."""

import io
import math
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.constructor import DuplicateKeyError

from distill_depth.errors import UserError

MAX_BYTES = 1_000_000


def parse_yaml(text: str | bytes, what: object, as_text: bool = False) -> Any:
    """With `as_text` every value stays a string, so that a folder named 010 is not 10."""
    try:
        if len(text) > MAX_BYTES or not _is_modest(text):
            raise UserError(
                f"{what} is too large: the limits are 1 MB, 32 levels and 100,000 values."
            )
        return YAML(typ="base" if as_text else "safe", pure=True).load(text)
    except DuplicateKeyError as error:
        key = str(error.problem).split('"')[1]
        raise UserError(f"{what}: {key} is given twice.") from None
    except YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"{what} is not valid YAML: {cause}") from None


def format_yaml(settings: Mapping[str, Any]) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style = (
        None if any(isinstance(v, dict | list) for v in settings.values()) else False
    )
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(dict(settings), text)
    return text.getvalue()


def _is_modest(text: str | bytes) -> bool:
    """Counts what each alias stands for, since a few lines can name billions of values."""
    count: float = 0
    sizes: dict[str, float] = {}
    opened = []
    for event in YAML(typ="base", pure=True).parse(text):
        count += sizes.get(event.anchor, math.inf) if isinstance(event, events.AliasEvent) else 1
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, events.CollectionEndEvent):
            anchor, first = opened.pop()
            sizes[anchor] = count - first
        elif isinstance(event, events.ScalarEvent):
            sizes[event.anchor] = 1
        if count > 100_000 or len(opened) > 32:
            return False
    return True
