"""How to reach the cluster, and what the service's topics are called."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamfit import limits
from streamfit.errors import UsageError
from streamfit.secrets import secret
from streamfit.settings import ModelSettings, flag_of, seconds, setting

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_MECHANISMS = (*_PASSWORD_MECHANISMS, "OAUTHBEARER")
# Exactly-once rests on these, or they would put a secret on the command line.
_RESERVED = re.compile(
    r"acks|auto_offset_reset|enable_auto_commit|enable_idempotence|group_id|group_instance_id|isolation_level"
    r"|partition_assignment_strategy|transactional_id|retries|check_crcs|kafka_client|.*password|.*serializer"
    r"|sasl_oauth_token_provider"
)

ROLES = "predictions", "scores", "rejects", "models", "state", "control", "checkpoints"


def _pairs(flag: str, given: tuple[str, ...], example: str, spelled: Callable[[str], str] = str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in given:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise UsageError(f"{flag}: expected KEY=VALUE, such as {example}.")
        if pairs.setdefault(spelled(key), value) != value:
            raise UsageError(f"{flag}: {key} is given twice, with different values.")
    return pairs


def check_name(flag: str, name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,230}", name, re.ASCII):
        raise UsageError(f"{flag}: {name!r} cannot name a topic. Use letters, digits, dots, dashes and underscores.")
    return name


@dataclass(frozen=True)
class Connection:
    brokers: str = setting("127.0.0.1:9092", "HOST:PORT", "Bootstrap brokers, separated by commas.")
    security_protocol: str | None = setting(None, "", "By default, what the other settings imply.", choices=_PROTOCOLS)
    tls_ca: str | None = setting(None, "FILE", "Certificates to trust, in PEM.")
    tls_cert: str | None = setting(None, "FILE", "This client's certificate, for mutual TLS.")
    tls_key: str | None = setting(None, "FILE", "Its private key.")
    tls_key_password_file: str | None = setting(None, "FILE", "Or set STREAMFIT_TLS_KEY_PASSWORD.")
    sasl_mechanism: str | None = setting(None, "", "Log in with SASL.", choices=_MECHANISMS)
    sasl_username: str | None = setting(None, "NAME", "The SASL user.")
    sasl_password_file: str | None = setting(None, "FILE", "Or set STREAMFIT_SASL_PASSWORD.")
    oauth_token_url: str | None = setting(None, "URL", "Log in with tokens from this OIDC token endpoint.")
    oauth_client_id: str | None = setting(None, "ID", "The client, as the endpoint knows it.")
    oauth_client_secret_file: str | None = setting(None, "FILE", "Or set STREAMFIT_OAUTH_CLIENT_SECRET.")
    oauth_scope: str | None = setting(None, "SCOPE", "The scope to ask the endpoint for.")
    oauth_ca: str | None = setting(None, "FILE", "Certificates to trust for the endpoint, in PEM.")
    oauth_provider: str | None = setting(None, "MODULE:FUNCTION", "Log in with tokens from this Python function.")
    oauth_extension: tuple[str, ...] = setting((), "KEY=VALUE", "Sent to the broker with the token. Repeatable.")
    client: tuple[str, ...] = setting((), "KEY=VALUE", "Any other kafka-python setting. Repeatable.")

    def __post_init__(self) -> None:
        for address in self.brokers.split(","):
            match = re.fullmatch(r"(\[[\w:.%]+\]|[\w.-]+)(?::(\d{1,5}))?", address.strip())
            if not match or int(match[2] or 0) > 65535:
                raise UsageError("--brokers: expected HOST:PORT, or several separated by commas.")
        given = [name for name, value in vars(self).items() if value and name.startswith("oauth_")]
        if given or self.sasl_mechanism == "OAUTHBEARER":
            self._check_oauth(given)

    def _check_oauth(self, given: list[str]) -> None:
        if bool(self.oauth_token_url) == bool(self.oauth_provider):
            raise UsageError("OAUTHBEARER needs either --oauth-token-url or --oauth-provider.")
        if self.mechanism != "OAUTHBEARER" or not self.protocol.startswith("SASL"):
            raise UsageError(f"{flag_of(given[0])} is for OAUTHBEARER, over SASL_SSL or SASL_PLAINTEXT.")
        if self.oauth_provider and (unused := sorted(set(given) - {"oauth_provider", "oauth_extension"})):
            raise UsageError(f"{flag_of(unused[0])} has no use with --oauth-provider.")
        for key, value in self.extensions.items():  # RFC 7628, section 3.1
            if key == "auth" or not re.fullmatch(r"[A-Za-z]+=[ -~]+", f"{key}={value}"):
                raise UsageError("--oauth-extension: expected a key of letters, other than auth, and a value in ASCII.")

    @property
    def mechanism(self) -> str | None:
        return self.sasl_mechanism or ("OAUTHBEARER" if self.oauth_token_url or self.oauth_provider else None)

    @property
    def extensions(self) -> dict[str, str]:
        return _pairs("--oauth-extension", self.oauth_extension, "logicalCluster=lkc-123")

    @property
    def protocol(self) -> str:
        # A password is sent in the clear only when the user says so.
        implied = "SASL_SSL" if self.mechanism else "SSL" if self.tls_ca or self.tls_cert else "PLAINTEXT"
        return self.security_protocol or implied

    def config(self) -> dict[str, Any]:
        """For kafka-python. It holds the secrets, so it is never logged."""
        config: dict[str, Any] = {
            "bootstrap_servers": [address.strip() for address in self.brokers.split(",")],
            "security_protocol": self.protocol,
            "ssl_cafile": self.tls_ca,
            "ssl_certfile": self.tls_cert,
            "ssl_keyfile": self.tls_key,
            "ssl_password": secret("TLS_KEY_PASSWORD", self.tls_key_password_file),
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.sasl_username,
            "sasl_plain_password": secret("SASL_PASSWORD", self.sasl_password_file),
        }
        settings = _pairs("--client", self.client, "request_timeout_ms=60000", lambda key: key.replace(".", "_"))
        for key, value in settings.items():
            if _RESERVED.fullmatch(key):
                raise UsageError(f"--client: {key} cannot be set this way. See docs/settings.md.")
            config[key] = json.loads(value) if re.fullmatch(r"true|false|null|0|[1-9]\d*", value) else value
        login = config["sasl_mechanism"], self.sasl_username, config["sasl_plain_password"]
        if self.protocol.startswith("SASL") and login[0] in (None, *_PASSWORD_MECHANISMS) and not all(login):
            raise UsageError(
                "SASL needs --sasl-mechanism, --sasl-username, and --sasl-password-file or STREAMFIT_SASL_PASSWORD."
            )
        return config


@dataclass(frozen=True)
class Topics:
    name: str | None = setting(
        None, "NAME", "Names the service, its group and its topics. By default, the input topic."
    )
    input: tuple[str, ...] = setting((), "TOPIC", "A topic to read. Repeatable.")
    labels: str | None = setting(None, "TOPIC", "A topic of late labels, partitioned like the input.")
    predictions_topic: str | None = setting(None, "TOPIC", "By default, NAME.predictions.")
    publish_scores: str | None = setting(
        None, "", "Publish each prediction again with its target, to NAME.scores.", choices=("all", "anomalies")
    )
    scores_topic: str | None = setting(None, "TOPIC", "By default, NAME.scores.")
    rejects_topic: str | None = setting(None, "TOPIC", "By default, NAME.rejects.")
    models_topic: str | None = setting(None, "TOPIC", "By default, NAME.models.")
    state_topic: str | None = setting(None, "TOPIC", "By default, NAME.state.")
    control_topic: str | None = setting(None, "TOPIC", "By default, NAME.control.")
    checkpoints_topic: str | None = setting(None, "TOPIC", "By default, NAME.checkpoints.")

    def __post_init__(self) -> None:
        if not (self.name or self.input):
            raise UsageError("Name the service with --name, or its input topic with --input.")
        if len(self.inputs) > limits.INPUT_TOPICS:
            raise UsageError(f"--input: at most {limits.INPUT_TOPICS} topics, got {len(self.inputs)}.")
        if len(self.inputs) > 1 and not self.name:
            raise UsageError("With several --input topics, name the service with --name.")
        if self.scores_topic and not self.publish_scores:
            raise UsageError("--scores-topic needs --publish-scores.")
        for field, value in vars(self).items():
            for name in self.inputs if field == "input" else () if value is None else (value,):
                check_name(flag_of(field), name)
        names = [*self.sources, *self.own.values()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"The topic {repeated[0]} is named for two purposes. Each needs its own.")

    @property
    def service(self) -> str:
        return self.name or self.inputs[0]

    @property
    def inputs(self) -> tuple[str, ...]:
        """Sorted, since stored rows name their topic by its index here. Commas may separate them, as in a variable."""
        return tuple(sorted({name.strip() for given in self.input for name in given.split(",")}))

    @property
    def sources(self) -> list[str]:
        return [*self.inputs, self.labels] if self.labels else [*self.inputs]

    @property
    def own(self) -> dict[str, str]:
        roles = (role for role in ROLES if role != "scores" or self.publish_scores)
        return {role: getattr(self, f"{role}_topic") or f"{self.service}.{role}" for role in roles}

    def partition_mismatch(self, counts: list[int], settings: ModelSettings) -> str | None:
        """What is wrong, if anything, when the sources have these numbers of partitions."""
        other = next((index for index, count in enumerate(counts) if count != counts[0]), None)
        if other is None or not (self.labels or settings.key or settings.updates):
            return None
        if self.labels:
            reason = "A label must reach the partition of its features"
        else:
            flag, what = ("--key", "a key") if settings.key else ("--updates", "an id")
            reason = f"With {flag}, {what} must reach the same partition in every input"
        return (
            f"{self.sources[0]} has {counts[0]} partitions and {self.sources[other]} has {counts[other]}. "
            f"{reason}, so give both the same number."
        )


@dataclass(frozen=True)
class Running:
    start: str = setting("earliest", "", "Where a new service begins to read.", choices=("earliest", "latest"))
    publish_from: str = setting(
        "earliest", "", "With latest, a new service learns what is retained in silence.", choices=("earliest", "latest")
    )
    pass_header: tuple[str, ...] = setting(
        (), "NAME", "Copy this header to predictions, scores and rejects. Repeatable."
    )
    trace_headers: bool = setting(True, "", "Copy the W3C and B3 trace headers too.")
    init: str | None = setting(None, "FILE", "A saved model for a new service to begin from.")
    checkpoint_every: str = setting("1h", "DURATION", "How often to keep a checkpoint for rollback.")
    checkpoint_keep: str = setting("7d", "DURATION", "For how long.")
    replication_factor: int = setting(0, "N", "Of the topics that are created; 0 is the broker's default.")
    topic_config: tuple[str, ...] = setting(
        (), "[ROLE:]KEY=VALUE", "A setting of the topics that are created, or of one, such as state. Repeatable."
    )

    def __post_init__(self) -> None:
        if not 0 < self.checkpoint_every_ms <= self.checkpoint_keep_ms:
            raise UsageError("--checkpoint-every must be more than 0, and no longer than --checkpoint-keep.")
        if not 0 <= self.replication_factor < 2**15:
            raise UsageError(f"--replication-factor: expected a number of brokers, got {self.replication_factor}.")
        self.topic_config_of("")

    def topic_config_of(self, role: str) -> dict[str, str]:
        """The settings given for this role alone, or with "" those given for all."""
        config = {}
        for name, value in _pairs("--topic-config", self.topic_config, "min.insync.replicas=2").items():
            given_role, _, key = name.rpartition(":")
            if given_role not in ("", *ROLES):
                raise UsageError(f"--topic-config: {given_role} is not one of {', '.join(ROLES)}.")
            if key == "cleanup.policy":
                raise UsageError("--topic-config: cleanup.policy cannot be set, since another would lose records.")
            if given_role == role:
                config[key] = value
        return config

    @property
    def checkpoint_every_ms(self) -> int:
        return int(1000 * seconds("checkpoint_every", self.checkpoint_every))

    @property
    def checkpoint_keep_ms(self) -> int:
        return int(1000 * seconds("checkpoint_keep", self.checkpoint_keep))
