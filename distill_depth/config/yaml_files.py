"""Reading and writing YAML 1.2, which refuses a repeated key and reads 1e-4 as people mean it."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError

from distill_depth.errors import UserError


def parse_yaml(text: str | bytes, what: object, as_text: bool = False) -> Any:
    """With `as_text` every value stays a string, so that a folder named 010 is not 10."""
    try:
        return YAML(typ="base" if as_text else "safe", pure=True).load(text)
    except DuplicateKeyError as error:
        key = str(error.problem).split('"')[1]
        raise UserError(f"{what}: {key} is given twice.") from None
    except YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"{what} is not valid YAML: {cause}") from None


def format_yaml(settings: Mapping[str, Any]) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(dict(settings), text)
    return text.getvalue()
