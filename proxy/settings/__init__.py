"""Every setting, in one flat model. `proxy.settings.load` fills it from flags, variables and TOML."""

import json
from typing import Any, get_origin

from pydantic import BaseModel, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from proxy.settings.checkpoints import CheckpointSettings
from proxy.settings.journal import JournalSettings
from proxy.settings.memory import MemorySettings
from proxy.settings.planning import PlanningSettings
from proxy.settings.server import AccessSettings, ServerSettings
from proxy.settings.storage import StorageSettings
from proxy.settings.upstreams import UpstreamSettings

GROUPS: dict[str, type[BaseModel]] = {
    "server": ServerSettings,
    "upstreams": UpstreamSettings,
    "planning": PlanningSettings,
    "storage": StorageSettings,
    "access": AccessSettings,
    "checkpoints": CheckpointSettings,
    "memory": MemorySettings,
    "journal": JournalSettings,
}


class Settings(
    BaseSettings,
    JournalSettings,
    MemorySettings,
    CheckpointSettings,
    AccessSettings,
    StorageSettings,
    PlanningSettings,
    UpstreamSettings,
    ServerSettings,
):
    """The groups of settings, as one model."""

    model_config = SettingsConfigDict(
        extra="forbid",
        env_prefix="PREFIXD_",
        env_ignore_empty=True,
        enable_decoding=False,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        *_: Any,
        **__: Any,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)

    @field_validator("*", mode="before")
    @classmethod
    def _from_text(cls, value: Any, info: ValidationInfo) -> Any:
        """A flag or a variable gives a list as JSON or with commas, and may end in a newline."""
        if not isinstance(value, str):
            return value
        value = value.strip()
        if get_origin(cls.model_fields[info.field_name or ""].annotation) not in (list, tuple, dict):
            return value
        if value.startswith(("[", "{")):
            return json.loads(value)
        return [item.strip() for item in value.split(",") if item.strip()]
