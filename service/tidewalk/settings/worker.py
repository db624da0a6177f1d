"""A worker's settings, how its networks must fit together, and the names of their topics."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    FilePath,
    ImportString,
    SecretStr,
    model_validator,
)

from tidewalk.core.durations import Duration
from tidewalk.core.shards import Shard
from tidewalk.errors import InputError
from tidewalk.settings.addresses import (
    checked_brokers,
    checked_redis_url,
    checked_registry_url,
    checked_tile_url,
    checked_token_url,
)
from tidewalk.settings.networks import GraphSettings, NetworkName, NetworkSettings, SpaceSettings

# The suffixes of the topics on which Kafka keeps only the latest message for each key.
COMPACTED = ("embeddings", "centrality")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    kafka: Annotated[str, AfterValidator(checked_brokers)] = Field(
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
    kafka_oauth_url: Annotated[str, AfterValidator(checked_token_url)] | None = Field(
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
    redis: Annotated[SecretStr, AfterValidator(checked_redis_url)] = Field(
        SecretStr("redis://localhost:6379"),
        description="`redis://[USER:PASSWORD@]HOST:PORT[/DB]`, or `rediss://` for TLS.",
    )
    schema_registry: Annotated[SecretStr, AfterValidator(checked_registry_url)] | None = Field(
        None, description="`http[s]://[USER:PASSWORD@]HOST:PORT` of a Confluent registry."
    )

    http_host: str = Field("127.0.0.1", description="Any but a loopback address needs a token.")
    http_port: int = Field(6066, ge=0, le=65535, description="0 picks a free port.")
    http_token: SecretStr | None = Field(
        None, min_length=16, description="Required of every HTTP request but the probes."
    )
    map_tiles: Annotated[str, AfterValidator(checked_tile_url)] | None = Field(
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
