"""The settings, and how they are read."""

from app.settings.fields import (
    DEFAULT_MODEL,
    DEFAULT_VOICE,
    Allowance,
    Device,
    EngineName,
    KeySettings,
    ModelOptions,
    ModelSettings,
    Precision,
    Profile,
    Role,
    Settings,
    expanded,
    is_piper,
)
from app.settings.loading import load_settings, read_key_entries

__all__ = [
    "DEFAULT_MODEL",
    "DEFAULT_VOICE",
    "Allowance",
    "Device",
    "EngineName",
    "KeySettings",
    "ModelOptions",
    "ModelSettings",
    "Precision",
    "Profile",
    "Role",
    "Settings",
    "expanded",
    "is_piper",
    "load_settings",
    "read_key_entries",
]
