"""The operator's settings. Each is also the environment variable FITLINE_<NAME>."""

import ipaddress
import os
import re
from importlib.util import find_spec
from typing import Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    BeforeValidator,
    ByteSize,
    DirectoryPath,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from fitline.errors import SetupError
from fitline.memory import limiting_cgroup

MEMORY = "memory"


def _split(value: object) -> object:
    if isinstance(value, str):
        return [word.strip() for word in value.split(",") if word.strip()]
    return value


Words = Annotated[list[str], NoDecode, BeforeValidator(_split)]
Size = Annotated[ByteSize, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _default_cache_size() -> ByteSize:
    group = limiting_cgroup()
    return ByteSize(min(2**29, group.limit() // 4) if group else 2**29)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FITLINE_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    workers: int = Field(1, ge=1)
    worker_niceness: int = Field(10, ge=0, le=19)

    store: str = Field(
        default_factory=lambda: str(user_data_path("fitline", appauthor=False) / "models.db"),
        repr=False,
    )
    cache_size: Size = Field(default_factory=_default_cache_size)

    data_dir: DirectoryPath | None = None
    dask_scheduler: str | None = None

    api_keys: Words = Field([], repr=False)
    predict_keys: Words = Field([], repr=False)
    allow_no_keys: bool = False
    allowed_hosts: Words = []

    root_path: str = ""
    trusted_proxies: Words = []
    cors_origins: Words = []

    max_file_size: Size = ByteSize(2**30)
    max_json_size: Size = ByteSize(2**29)
    max_fit_seconds: Seconds = 600
    max_job_seconds: Seconds = 6 * 3600
    max_stall_seconds: Seconds = 60
    min_bytes_per_second: int = Field(500, ge=1)
    max_running_fits: int = Field(min(max(os.cpu_count() or 1, 2), 4), ge=1)
    max_queued_fits: int = Field(64, ge=0)
    drain_seconds: int = Field(600, ge=1)
    job_lease_seconds: Annotated[Seconds, Field(ge=2)] = 30
    keep_jobs_seconds: Seconds = 24 * 3600

    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.predict_keys)

    @field_validator("log_level", mode="before")
    @classmethod
    def _any_case(cls, value: str) -> str:
        return value.lower()

    @field_validator("port", mode="before")
    @classmethod
    def _not_a_service_link(cls, value: object) -> object:
        # Kubernetes sets FITLINE_PORT=tcp://… in every pod beside a Service named fitline. That is
        # the Service's port, which need not be the container's.
        if isinstance(value, str) and re.match(r"(tcp|udp|sctp)://", value):
            raise PydanticUseDefault
        return value

    @field_validator("root_path")
    @classmethod
    def _plain_path(cls, value: str) -> str:
        path = f"/{value.strip('/')}".rstrip("/")
        if not re.fullmatch(r"(/(?!\.+(/|$))[\w.~:@-]+)*", path, re.ASCII):
            raise ValueError("Give the proxy's prefix as a path, such as /fitline.")
        return path

    @field_validator("trusted_proxies")
    @classmethod
    def _addresses(cls, values: list[str]) -> list[str]:
        if "*" in values:
            return ["*"]
        try:
            return [str(ipaddress.ip_network(value, strict=False)) for value in values]
        except ValueError:
            raise ValueError("Give IP addresses, networks such as 10.0.0.0/8, or *.") from None

    @field_validator("cors_origins")
    @classmethod
    def _as_browsers_send(cls, values: list[str]) -> list[str]:
        origins = [value.lower().rstrip("/") for value in values]
        if not all(re.fullmatch(r"\*|[a-z][a-z+-]*://[][\w.:-]+", o, re.ASCII) for o in origins):
            raise ValueError("Give origins with no path, such as https://app.example.com, or *.")
        return [o.removesuffix(":443" if o.startswith("https:") else ":80") for o in origins]

    @field_validator("store")
    @classmethod
    def _known_store(cls, value: str) -> str:
        if value.strip().lower() in (MEMORY, ":memory:"):
            return MEMORY
        if "://" in value and not value.startswith(("postgresql://", "postgres://")):
            raise ValueError("Give `memory`, a SQLite file's path or a postgresql:// URL.")
        return value

    @field_validator("dask_scheduler")
    @classmethod
    def _has_dask(cls, value: str | None) -> str | None:
        if value is not None and find_spec("distributed") is None:
            raise ValueError("Dask is not installed. Install Fitline with its `dask` extra.")
        return value

    @model_validator(mode="after")
    def _refuse_unsafe(self) -> Self:
        if not (is_loopback(self.host) or self.has_keys or self.allow_no_keys):
            raise ValueError(
                f"Refusing to listen on {self.host!r} without keys: anyone who can reach it could "
                "read and delete models. Set FITLINE_API_KEYS, or FITLINE_ALLOW_NO_KEYS=true if "
                "the network already keeps strangers out."
            )
        if "*" in self.cors_origins and not self.has_keys:
            raise ValueError(
                "Without keys, FITLINE_CORS_ORIGINS=* would let any web page read and delete "
                "models. List the origins, or set FITLINE_API_KEYS."
            )
        if self.store == MEMORY and self.workers > 1:
            raise ValueError(
                "Several workers cannot share FITLINE_STORE=memory. Use one worker, or a SQLite "
                "or PostgreSQL store."
            )
        return self


def load_settings(**overrides: Any) -> Settings:
    """Settings from the environment. An error never repeats a value, which may be a secret."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = f"FITLINE_{str(fault['loc'][0]).upper()}: " if fault["loc"] else ""
        detail = place + fault["msg"].removeprefix("Value error, ")
        raise SetupError("invalid_setting", detail) from None
