"""Settings: `tidewalk.toml`, then `TIDEWALK_*` variables, then flags."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    FilePath,
    ImportString,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from tidewalk.core.durations import Duration
from tidewalk.core.options import cause_of
from tidewalk.core.shards import MAX_SHARDS, Shard
from tidewalk.errors import InputError
from tidewalk.graph.options import GraphOptions
from tidewalk.input_rules.feeds import FEED_FIELDS
from tidewalk.space.options import SpaceOptions

DEFAULT_FILE = Path("tidewalk.toml")
# The suffixes of the topics on which Kafka keeps only the latest message for each key.
COMPACTED = ("embeddings", "centrality")

# Names go into topics and Redis keys, where "." and ":" separate the parts.
NetworkName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
EdgeField = Literal["op", "source", "target", "weight", "time", "node", "watermark"]
_PING_FIELDS = ("id", "time", "lat", "lon", "x", "y", "watermark")


def _names_a_host(url: str, *schemes: str) -> bool:
    """False too if an unescaped password has cut the URL short, and would show as its host."""
    try:
        parts = urlsplit(url)
        stray = "@" in parts.path + parts.query + parts.fragment
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0 and not stray
    except ValueError:
        return False


def _brokers(addresses: str) -> str:
    for address in addresses.split(","):
        if re.search("[/@]", address) or not _names_a_host(f"kafka://{address.strip()}", "kafka"):
            raise ValueError("should be HOST:PORT, with commas between several")
    return addresses


def _redis_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value()
    if not (text.startswith("unix://") or _names_a_host(text, "redis", "rediss")):
        raise ValueError("should be redis://HOST:PORT, with any password percent-encoded")
    return url


def _registry_url(url: SecretStr) -> SecretStr:
    if not _names_a_host(url.get_secret_value(), "http", "https"):
        raise ValueError("should be http[s]://HOST:PORT, with any password percent-encoded")
    return url


def _token_url(url: str) -> str:
    if not _names_a_host(url, "http", "https") or "@" in url:
        raise ValueError("should be http[s]://HOST/PATH, without a password")
    return url


def _tile_url(url: str) -> str:
    # Its origin goes into the content security policy, which takes no other kind of host.
    plain_host = re.fullmatch(r"https?://[A-Za-z0-9.-]+(:[0-9]+)?/\S*", url)
    if not (plain_host and _names_a_host(url.replace("@", "%40"), "http", "https")):
        raise ValueError("should be http[s]://HOST/PATH, with one host and without a password")
    if set(re.findall(r"\{(.*?)\}", url)) != {"z", "x", "y"}:
        raise ValueError("should have {z}, {x} and {y}, and nothing else in braces")
    return url


class Source(BaseModel):
    """Where a network's events come from, in which format, and how they are divided."""

    input_topic: str | None = Field(
        None, pattern=r"^[A-Za-z0-9._-]{1,249}$", description="An existing topic to read."
    )
    format: Literal["json", "avro", "json-schema", "protobuf", "debezium", "gtfs-realtime"] = Field(
        "json",
        description="`avro`, `json-schema` and `protobuf` read through `schema_registry`, "
        "`debezium` a graph's edges from a table's change events, and "
        "`gtfs-realtime` a space's vehicle positions from whole feed messages.",
    )
    shards: int = Field(
        1,
        ge=1,
        le=MAX_SHARDS,
        description="Divides the network among so many tasks, by its input's partitions.",
    )
    check_keys: bool = Field(
        True, description="With `shards`: halt if the messages' keys would part what may meet."
    )

    @property
    def decoded_attributes(self) -> tuple[str, ...]:
        """The further fields to take from each event."""
        return ()


class GraphSettings(GraphOptions, Source):
    KIND: ClassVar[str] = "graph"
    INPUT: ClassVar[str] = "edges"

    fields: dict[EdgeField, str] = Field(
        {}, description="The topic's name, or dotted path, for each of tidewalk's fields."
    )
    follows: NetworkName | None = Field(
        None,
        description="Of a graph: a space whose contacts are its edges, weighted by seconds.",
    )
    start_from: Path | None = Field(
        None,
        description="Of a graph: a file of edges, or a saved graph named .npz, "
        "that it holds before its first message.",
    )

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("embeddings", "centrality", "rejected")


class SpaceSettings(SpaceOptions, Source):
    KIND: ClassVar[str] = "space"
    INPUT: ClassVar[str] = "pings"

    fields: dict[str, str] = Field(
        {},
        description="The topic's name, or dotted path, for each of tidewalk's fields, and for a "
        "space's attributes.",
    )
    centrality_seconds: Duration = Field(
        1.0, ge=0, description="Of a space: centrality is published at most this often."
    )

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        known = (*_PING_FIELDS, *self.attributes)
        if unknown := self.fields.keys() - known:
            raise ValueError(f"fields has {min(unknown)!r}, which is none of {', '.join(known)}")
        paths = {self.fields.get(name, name) for name in (*self.fields, *self.attributes)}
        known = ("id", "time", *FEED_FIELDS)
        if self.format == "gtfs-realtime" and (unknown := paths.difference(known)):
            raise ValueError(f"GTFS Realtime has no {min(unknown)!r}; it has {', '.join(known)}")
        return self

    @property
    def decoded_attributes(self) -> tuple[str, ...]:
        return self.further_attributes

    @property
    def outputs(self) -> tuple[str, ...]:
        optional = {
            "triangles": self.triangles,
            "encounters": self.min_duration is not None,
            "pairs": self.every is not None,
        }
        chosen = (suffix for suffix, wanted in optional.items() if wanted)
        return ("contacts", "components", "centrality", *chosen, "rejected")


NetworkSettings = GraphSettings | SpaceSettings


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    kafka: Annotated[str, AfterValidator(_brokers)] = Field(
        "localhost:9092", description="Brokers, as HOST:PORT with commas between them."
    )
    kafka_group: str = Field(
        "tidewalk", min_length=1, description="The consumer group in which workers share networks."
    )
    kafka_tls: bool = Field(False, description="Encrypt, and verify the brokers' certificates.")
    kafka_ca_file: FilePath | None = Field(None, description="Trust this authority for TLS.")
    kafka_cert_file: FilePath | None = Field(None, description="A client certificate for TLS.")
    kafka_key_file: FilePath | None = Field(None, description="That certificate's key.")
    kafka_username: str | None = Field(None, description="Sign in with SASL.")
    kafka_password: SecretStr | None = Field(None, description="The SASL password.")
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = Field(
        "PLAIN", description="How SASL signs in."
    )
    kafka_oauth_url: Annotated[str, AfterValidator(_token_url)] | None = Field(
        None,
        description="For OAUTHBEARER: the token endpoint. The user name and the password are the "
        "client's id and secret.",
    )
    kafka_oauth_scope: str | None = Field(None, description="The scope to ask that endpoint for.")
    kafka_oauth_extensions: dict[str, str] = Field(
        {}, description="SASL extensions, such as Confluent Cloud's `logicalCluster`."
    )
    kafka_token_provider: ImportString[Callable[..., Any]] | None = Field(
        None,
        description="For OAUTHBEARER without an endpoint: `MODULE:FUNCTION`, which returns a "
        "token, or a tuple that starts with one.",
    )
    kafka_token_arguments: dict[str, Any] = Field({}, description="That function's arguments.")
    redis: Annotated[SecretStr, AfterValidator(_redis_url)] = Field(
        SecretStr("redis://localhost:6379"),
        description="`redis://[USER:PASSWORD@]HOST:PORT[/DB]`, or `rediss://` for TLS.",
    )
    schema_registry: Annotated[SecretStr, AfterValidator(_registry_url)] | None = Field(
        None, description="`http[s]://[USER:PASSWORD@]HOST:PORT` of a Confluent registry."
    )

    http_host: str = Field("127.0.0.1", description="Any but a loopback address needs a token.")
    http_port: int = Field(6066, ge=0, le=65535, description="0 picks a free port.")
    http_token: SecretStr | None = Field(
        None, min_length=16, description="Required of every HTTP request but the probes."
    )
    map_tiles: Annotated[str, AfterValidator(_tile_url)] | None = Field(
        None,
        description="The dashboard's base map: a URL of raster tiles, with `{z}`, `{x}` and `{y}`.",
    )
    map_attribution: str | None = Field(None, description="The credit to show on that map.")
    map_max_zoom: int = Field(19, ge=0, le=24, description="The highest `{z}` that it has.")
    log_format: Literal["text", "json"] = Field("text", description="How log lines look.")

    max_message_bytes: int = Field(
        2**20,
        ge=1,
        description="Longer input messages are rejected. Unless this is set, a GTFS Realtime "
        "feed may have 16 MiB.",
    )
    max_memory: ByteSize | None = Field(
        None,
        gt=0,
        description="The worker's memory, such as `4GiB`, if it is less than its container's or "
        "the machine's. A network that would pass it halts.",
    )
    checkpoint_seconds: Duration = Field(
        10.0, ge=0, description="The least time between two checkpoints of a network."
    )
    journal_bytes: int = Field(
        64 * 2**20, ge=0, description="The journal is not trimmed until it has grown by this much."
    )
    session_seconds: Duration = Field(
        8.0, gt=0, description="A worker silent for this long loses its networks to the others."
    )
    transaction_seconds: Duration = Field(
        300.0, gt=0, description="Kafka aborts a step whose results take longer to publish."
    )

    graphs: dict[NetworkName, GraphSettings] = {}
    spaces: dict[NetworkName, SpaceSettings] = {}

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if shared := self.graphs.keys() & self.spaces.keys():
            raise ValueError(f"{min(shared)!r} names both a graph and a space")
        if (self.kafka_username is None) != (self.kafka_password is None):
            raise ValueError("kafka_username and kafka_password go together")
        sources = bool(self.kafka_oauth_url) + bool(self.kafka_token_provider)
        if sources != (self.kafka_sasl_mechanism == "OAUTHBEARER"):
            raise ValueError(
                "kafka_sasl_mechanism OAUTHBEARER goes with either kafka_oauth_url "
                "or kafka_token_provider"
            )
        if self.kafka_oauth_url and not self.kafka_password:
            raise ValueError("kafka_oauth_url needs kafka_username and kafka_password")
        if (self.kafka_ca_file or self.kafka_cert_file) and not self.kafka_tls:
            raise ValueError("kafka_ca_file and kafka_cert_file need kafka_tls = true")
        for name, network in self.networks.items():
            if network.format in ("avro", "json-schema", "protobuf") and not self.schema_registry:
                raise ValueError(f"{name} reads {network.format}, which needs schema_registry")
            if network.format == "debezium" and name in self.spaces:
                raise ValueError(f"{name} is a space, and only a graph reads debezium")
        for name, graph in self.graphs.items():
            if graph.format == "debezium" and graph.fields.keys() & {"op", "node", "watermark"}:
                raise ValueError(
                    f"{name} reads debezium, so its fields are source, target, weight and time"
                )
            if graph.format == "gtfs-realtime":
                raise ValueError(f"{name} is a graph, and only a space reads gtfs-realtime")
            if graph.follows and graph.follows not in self.spaces:
                raise ValueError(f"{name} follows {graph.follows!r}, which is not a space")
            own_input = graph.input_topic or graph.fields or graph.format != "json"
            if graph.follows and (own_input or graph.directed or graph.kinds):
                raise ValueError(
                    f"{name} follows a space, so it takes no input_topic, fields, format, "
                    "kinds or directed"
                )
            if graph.shards > 1 and graph.follows:
                raise ValueError(
                    f"{name} follows a space, whose contacts are keyed by pair, so it cannot have "
                    "shards; without them it follows all of that space's"
                )
            if graph.shards > 1 and graph.start_from:
                raise ValueError(
                    f"{name} has shards, and start_from has no keys to divide it by; "
                    "send the file with `tidewalk replay --key`"
                )
        return self

    @property
    def networks(self) -> dict[str, NetworkSettings]:
        return {**self.graphs, **self.spaces}

    def require_networks(self) -> None:
        if not self.networks:
            raise InputError(
                "there is no network; add [graphs.NAME] or [spaces.NAME] to tidewalk.toml"
            )

    def network(self, name: str) -> NetworkSettings:
        if name not in self.networks:
            known = ", ".join(self.networks) or "none"
            raise InputError(f"no network is named {name!r} in the settings, which have: {known}")
        return self.networks[name]

    def shards(self, name: str) -> list[Shard]:
        return Shard.all_of(name, self.network(name).shards)

    @property
    def all_shards(self) -> list[Shard]:
        return [shard for name in self.networks for shard in self.shards(name)]

    def followers(self, name: str) -> list[str]:
        """Return the networks whose input is this network's output."""
        return [graph for graph, options in self.graphs.items() if options.follows == name]

    def input_topic(self, name: str) -> str:
        network = self.network(name)
        if isinstance(network, GraphSettings) and network.follows:
            return topic_name(network.follows, "contacts")
        return network.input_topic or topic_name(name, network.INPUT)


def topic_name(name: str, suffix: str) -> str:
    """`name` may be a shard's, which has its own journal and shares its network's other topics."""
    return f"tidewalk.{name if suffix == 'journal' else name.partition('.')[0]}.{suffix}"


def load_settings(file: Path | None = None, **flags: Any) -> Settings:
    """Read the settings. A flag that is None was not given."""

    class FromFile(Settings, BaseSettings):
        model_config = SettingsConfigDict(env_prefix="TIDEWALK_", env_nested_delimiter="__")

        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            toml = TomlConfigSettingsSource(settings_cls, file or DEFAULT_FILE)
            return sources["init_settings"], sources["env_settings"], toml

    try:
        return FromFile(**{name: value for name, value in flags.items() if value is not None})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{file or DEFAULT_FILE} is not valid TOML: {error}") from None
    except SettingsError as error:
        raise InputError(f"wrong TIDEWALK_ variable: {error}") from None
    except ValidationError as error:
        # The values stay out of the message, since one may be a secret.
        faults = "; ".join(_describe(fault) for fault in error.errors())
        raise InputError(f"wrong setting: {faults}") from None


def _describe(fault: Any) -> str:
    place = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] == "extra_forbidden":
        return f"there is no setting named {place}"
    cause = cause_of(fault)
    return f"{place}: {cause}" if place else cause
