"""Completing a formula from the first records of a file or a topic, or as a saved model has it."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from streamfit.features.completion import as_saved, has_dot, unordered_fields, with_declared_levels, with_dot_expanded
from streamfit.formats.messages import Messages
from streamfit.formats.survey import SURVEYED_RECORDS, declared_levels, records_of, survey
from streamfit.settings import ModelSettings
from streamfit.transport.files.saving import load_models
from streamfit.transport.files.sources import Source
from streamfit.transport.kafka.options import Running, Topics
from streamfit.transport.kafka.ports import Cluster, TopicPartition
from streamfit.transport.kafka.reading import read_until
from streamfit.transport.kafka.store.manifest import Manifest, find_manifest
from streamfit.transport.kafka.wire import Wire

log = logging.getLogger(__name__)


def _expanded(settings: ModelSettings, records: Iterable[dict[str, Any]]) -> ModelSettings:
    expanded = with_dot_expanded(settings, survey(records, settings.missing))
    log.info("With the fields of the first records, the formula is: %s", expanded.formula)
    return expanded


def completed_from_file(settings: ModelSettings, source: Source) -> ModelSettings:
    may_declare_levels = unordered_fields(settings.formula) and source.is_parquet
    if not (has_dot(settings.formula) or may_declare_levels):
        return settings
    batch = source.first_batch()
    if has_dot(settings.formula):
        settings = _expanded(settings, records_of(batch))
    return with_declared_levels(settings, declared_levels(batch, unordered_fields(settings.formula)))


def completed_from_model(settings: ModelSettings, path: str | None) -> ModelSettings:
    is_open = has_dot(settings.formula) or unordered_fields(settings.formula)
    return as_saved(settings, load_models(path).settings) if path and is_open else settings


def _first_messages(cluster: Cluster, topics: Topics, *, from_latest: bool) -> Iterator[Messages]:
    """Some from each partition: its oldest, or those just before its end."""
    partitions = [TopicPartition(topic, p) for topic in topics.inputs for p in range(cluster.partitions(topic))]
    firsts, ends = cluster.offsets(partitions, "first"), cluster.offsets(partitions, "stable")
    count = SURVEYED_RECORDS // len(partitions) + 10
    starts = {tp: max(firsts[tp], ends[tp] - count) if from_latest else firsts[tp] for tp in partitions}
    with contextlib.closing(cluster.reader()) as reader:
        for fetched in filter(None, read_until(reader, starts, {tp: min(ends[tp], starts[tp] + count) for tp in ends})):
            yield fetched.messages


def completed_for_service(
    settings: ModelSettings, cluster: Cluster, topics: Topics, running: Running, wire: Wire
) -> ModelSettings | None:
    """The saved state decides what a dot stands for, or else --init, or else the input. None while that is empty."""
    if not has_dot(settings.formula):
        return settings
    manifest = find_manifest(cluster, topics)
    saved = as_saved(settings, manifest.settings) if manifest else completed_from_model(settings, running.init)
    if not has_dot(saved.formula):
        return saved
    first = _first_messages(cluster, topics, from_latest=running.start == "latest")
    records = [record for messages in first for record in records_of(wire.readable(messages))]
    return _expanded(settings, records) if records else None


def as_started(written: ModelSettings, completed: ModelSettings, manifest: Manifest) -> ModelSettings:
    """Workers that start together may see different records, so the one that wrote the manifest decides."""
    settings = as_saved(written, manifest.settings)
    settings = completed if has_dot(settings.formula) else settings
    return as_saved(settings, manifest.history.settings) if manifest.history else settings
