"""Settings of checkpoints: where history is saved before it leaves a prompt."""

from importlib.metadata import entry_points
from typing import Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

PLUGIN_GROUP = "prefixd.checkpoints"


class CheckpointSettings(BaseModel):
    """Who must save a history before it is cut, and how long the archive keeps it."""

    model_config = ConfigDict(hide_input_in_errors=True)

    checkpoint_required: bool = Field(
        default=False,
        description="Drop nothing from a prompt unless there is a version 2 checkpoint provider, "
        "and every one of them has saved it.",
    )
    checkpoint_providers: list[str] = Field(
        default=[], description="Installed checkpoint plug-ins to call, by entry-point name."
    )
    checkpoint_webhook_url: str | None = Field(
        default=None, repr=False, description="A URL that is sent each checkpoint's evidence, signed."
    )
    checkpoint_webhook_secret: SecretStr | None = Field(
        default=None, description="The key that signs the webhook's requests."
    )
    checkpoint_timeout: float = Field(
        default=10, gt=0, description="Seconds that a plug-in or the webhook may take."
    )
    archive_days: float = Field(
        default=30,
        gt=0,
        le=36500,
        description="Days that an archive outlives the last checkpoint added to it.",
    )

    @field_validator("checkpoint_providers")
    @classmethod
    def _check_providers(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in (installed := entry_points(group=PLUGIN_GROUP).names):
                raise ValueError(f"no plug-in is named {name!r}; installed: {', '.join(installed) or 'none'}")
        return names

    @field_validator("checkpoint_webhook_url")
    @classmethod
    def _check_webhook_url(cls, url: str | None) -> str | None:
        if url is not None and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
            raise ValueError("expected an http:// or https:// URL")
        return url

    @model_validator(mode="after")
    def _check_webhook_secret(self) -> Self:
        if self.checkpoint_webhook_url and not self.checkpoint_webhook_secret:
            raise ValueError("checkpoint_webhook_url needs checkpoint_webhook_secret, to sign its requests")
        return self
