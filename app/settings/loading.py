"""Flags beat ONEPASS_* variables, which beat the YAML file, which beats the defaults."""

import difflib
import os
import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, get_origin

import yaml
from pydantic import ValidationError

from app.errors import BadInput
from app.settings.fields import KeySettings, ModelSettings, Profile, Settings

_PREFIX = "ONEPASS_"
_SECRETS = ("api_key", "admin_key", "keys")


def load_settings(config: Path | None = None, **flags: object) -> Settings:
    """Merge and check all sources. A flag that is None was not given."""
    environment = {name.upper(): value for name, value in os.environ.items()}
    config = config or (Path(path) if (path := environment.get(f"{_PREFIX}CONFIG")) else None)
    values = _read_yaml(config) if config else {}
    origins = dict.fromkeys(values, f"in {config}")
    given = {key: value for key, value in flags.items() if value is not None}
    overrides = _read_environment(environment)
    origins |= {key: f"from {_PREFIX}{key.upper()}" for key in overrides}
    origins |= {key: f"from --{key.replace('_', '-')}" for key in given}
    overrides |= given
    values |= overrides
    if isinstance(values.get("models"), dict):
        values["models"] = {id_: _entry(entry) for id_, entry in values["models"].items()}
    try:
        return _overridden(Settings.model_validate(values), overrides)
    except ValidationError as error:
        raise _explain(error, origins) from None


def read_key_entries(text: str, name: str) -> dict[str, KeySettings]:
    try:
        return Settings.model_validate({"keys": _parse_yaml(text, name)}).keys
    except BadInput as error:  # what it quotes may be a key
        raise BadInput(re.sub(r"(['\"]).*\1", "a name", error.message), error.code) from None
    except ValidationError as error:
        raise _explain(error, {"keys": f"in {name}"}) from None


def _entry(entry: object) -> object:
    return {"source": entry} if isinstance(entry, str) else entry


def _overridden(settings: Settings, overrides: Container[str]) -> Settings:
    """A flag or variable also beats the same key inside a model's entry, if that model takes it from the top level."""
    served, models = settings.served(), {}
    for id_, entry in settings.models.items():
        inherited = settings.inherited(served[id_].kind)
        models[id_] = entry.model_copy(update={name: inherited[name] for name in inherited if name in overrides})
    return settings.model_copy(update={"models": models})


def _read_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in environment.items():
        key = name.removeprefix(_PREFIX).lower()
        if not name.startswith(_PREFIX) or key == "config" or not value:
            continue
        field = Settings.model_fields.get(key)
        shape = get_origin(field.annotation) if field else None
        if shape is dict or (key == "profile" and value.startswith("{")) or (shape is tuple and value.startswith("[")):
            values[key] = _parse_yaml(value, name)
        else:
            values[key] = [part.strip() for part in value.split(",")] if shape is tuple else value
    return values


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = _parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise BadInput(f"Cannot read the settings file {path}: {error.strerror}.", "bad_settings") from None
    if values is not None and not isinstance(values, dict):
        raise BadInput(f"{path} must hold `key: value` lines, such as `port: 8000`.", "bad_settings")
    return values or {}


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML lets the later of two equal keys win, which would drop a setting unseen."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse_yaml(source: str | bytes, name: str) -> Any:
    try:
        return yaml.load(source, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(f"{name} is not valid YAML: line {line}: {error.problem}.", "bad_settings") from None
    except yaml.YAMLError:
        raise BadInput(f"{name} is not YAML text in UTF-8 or UTF-16.", "bad_settings") from None


def _explain(error: ValidationError, origins: Mapping[str, str]) -> BadInput:
    problem = error.errors()[0]
    path = problem["loc"]
    if not path:
        return BadInput(f"Setting {problem['msg'].removeprefix('Value error, ')}.", "bad_settings")
    key = ".".join(str(part) for part in path if part not in ("[key]", "int", "Profile"))
    if path[0] in _SECRETS:  # neither a value nor a name may be shown, since either could be a key
        field = next((part for part in reversed(path[1:]) if part in KeySettings.model_fields), "an entry")
        problem_at = f"Setting '{path[0]}' {origins.get(str(path[0]), '')}".strip()
        return BadInput(f"{problem_at}, in {field}: {problem['msg']}.", "bad_settings", str(path[0]))
    where = f"'{key}' {origins.get(str(path[0]), '')}".strip()
    if problem["type"] == "extra_forbidden":
        known = (Settings if len(path) == 1 else Profile if "Profile" in path else ModelSettings).model_fields
        close = difflib.get_close_matches(str(path[-1]), known, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else f"Known settings: {', '.join(known)}."
        return BadInput(f"Unknown setting {where}. {hint}", "bad_settings", key)
    unshown = problem["type"] == "missing" or key == "shared_store"  # a URL may hold a key
    got = "" if unshown else f", got {problem['input']!r}"
    return BadInput(f"Setting {where}: {problem['msg']}{got}.", "bad_settings", key)
