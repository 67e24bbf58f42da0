"""Notices when a topic is deleted, made anew or given more partitions. Kafka's clients go by name, and carry on."""

from collections.abc import Callable
from typing import TypeVar

from streamfit.transport.kafka.ports import Interrupted, TopicInfo, TopicsChanged
from streamfit.transport.kafka.store.manifest import LostStateError
from streamfit.transport.kafka.worker.service import Service

Answer = TypeVar("Answer")


def ask_twice(service: Service, question: Callable[[], Answer]) -> Answer:
    """A broker that has just gone should not cost a restore, if another can answer."""
    try:
        return question()
    except Interrupted:
        service.sleep(0.2)
        return question()


class TopicWatch:
    def __init__(self, service: Service) -> None:
        self.service, self.state_id = service, service.state_id
        self.known: dict[str, TopicInfo] = {}

    @property
    def widest_input(self) -> str:
        return max(self.service.topics.inputs, key=lambda topic: self.known[topic].partitions)

    @property
    def partitions(self) -> int:
        """How many tasks the service has. Each reads its partition of every input that has it."""
        return self.known[self.widest_input].partitions

    def _look(self) -> dict[str, TopicInfo]:
        topics = self.service.topics
        return ask_twice(self.service, lambda: self.service.cluster.topics([*topics.sources, *topics.own.values()]))

    def _changes(self, found: dict[str, TopicInfo]) -> list[str]:
        changes = []
        for name, was in self.known.items():
            if name not in found:
                changes.append(f"the topic {name} was deleted")
            elif found[name].id != was.id:
                changes.append(f"the topic {name} was made anew")
            elif found[name].partitions > was.partitions and name in self.service.topics.sources:
                changes.append(f"the topic {name} has gained partitions")
        return changes

    def check(self) -> None:
        """Before each commit, so that nothing counts that was read from, or written to, a stranger of the same name."""
        if changes := self._changes(self._look()):
            raise TopicsChanged(" and ".join(changes))

    def _lacks_state(self, found: dict[str, TopicInfo]) -> bool:
        state = found.get(self.service.topics.own["state"])
        return not state or state.id != (self.state_id or state.id)

    def only_checkpoints_remain(self) -> bool:
        """Whether the state topic is lost, while there is still one for checkpoints."""
        found = self._look()
        return self._lacks_state(found) and self.service.topics.own["checkpoints"] in found

    def settle(self) -> bool:
        """Before each assignment: accept the topics as they now are, if that is safe. Returns whether any changed."""
        topics, found = self.service.topics, self._look()
        for source in topics.sources:
            if source not in found:
                raise Interrupted(f"the topic {source} was deleted")
        if self._lacks_state(found):
            raise LostStateError(topics)
        self.state_id = found[topics.own["state"]].id
        changed = bool(self._changes(found))
        if changed or not found.keys() >= set(topics.own.values()):
            self.service.prepare_topics()
            found |= self._look()
            if not found.keys() >= set(topics.own.values()):
                raise Interrupted("a topic that was just made is not yet known to every broker")
        self.known = found
        return changed
