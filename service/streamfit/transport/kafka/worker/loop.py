"""The worker's life: join the group, work on an assignment, and on any interruption begin again."""

import contextlib
import logging
from collections.abc import Callable, Generator, Iterator

from streamfit.transport.kafka.ports import Interrupted, Member, OutOfRange, Reassigned, TopicsChanged
from streamfit.transport.kafka.worker.assignment import Assignment
from streamfit.transport.kafka.worker.service import Service
from streamfit.transport.kafka.worker.transaction import Oversight

log = logging.getLogger(__name__)
_MOST_BACKOFF_SECONDS = 2.0


def _stand_by(service: Service, oversight: Oversight, member: Member, stopping: Callable[[], bool]) -> Iterator[None]:
    log.info("Standing by: every partition has a worker already.")
    service.observer.standing_by()
    oversight.health.working()
    while not stopping():
        list(member.poll(0))
        service.sleep(0.2)
        oversight.topics.check()
        yield


def _take_turns(assignment: Assignment, stopping: Callable[[], bool]) -> Iterator[None]:
    while not stopping():
        for _ in assignment.obey():
            yield
            if stopping():
                return
        assignment.turn()
        yield
    assignment.report(2)
    assignment.transaction.commit()


def _serve(service: Service, oversight: Oversight, member: Member, stopping: Callable[[], bool]) -> Iterator[None]:
    oversight.health.activity = "joining the group"
    while not (membership := member.join(0.05)):
        yield
        if stopping():
            return
    oversight.topics.check()
    if not membership.partitions:
        yield from _stand_by(service, oversight, member, stopping)
        return
    if membership.partitions[-1] >= oversight.topics.partitions:
        raise Interrupted("the group has assigned a partition that the broker does not list")
    with contextlib.ExitStack() as stack:
        oversight.health.activity = "restoring its state"
        assignment = Assignment(service, oversight, member, membership, stack)
        for _ in assignment.restore():
            yield
            if stopping():
                return
        partitions = ", ".join(map(str, assignment.partitions))
        log.info("Working on partitions %s of %s.", partitions, " and ".join(service.topics.inputs))
        oversight.health.activity = "processing it, or waiting for Kafka to take the results"
        try:
            yield from _take_turns(assignment, stopping)
        except (TopicsChanged, OutOfRange):
            assignment.rescue_models()
            raise


def work(service: Service, stopping: Callable[[], bool]) -> Generator[None, None, None]:
    """Runs until `stopping` says so, and then commits. It yields at each poll, so that workers can be interleaved."""
    member: Member | None = None
    oversight, failures, failed_at = Oversight(service), 0, 0.0

    def leave_group() -> None:
        nonlocal member
        leaving, member = member, None
        if leaving:
            leaving.close()

    with service.in_background(oversight.health.check), contextlib.ExitStack() as stack:
        stack.callback(leave_group)
        while not stopping():
            try:
                try:
                    if oversight.topics.settle():
                        leave_group()  # since the consumer remembers the topics as they were
                    member = member or service.join_group(oversight.topics.widest_input)
                    yield from _serve(service, oversight, member, stopping)
                finally:
                    service.observer.serving(None)
            except (Reassigned, OutOfRange) as reason:
                log.info("Restoring, since %s.", reason)
            except TopicsChanged as reason:
                log.warning("Restoring, since %s.", reason)
            except Interrupted as reason:
                failures, failed_at = failures + 1 if service.clock() < failed_at + 60 else 1, service.clock()
                causes = filter(None, [str(reason), service.cluster.hindrance()])
                log.warning("Interrupted, so restoring from the last commit: %s", ". ".join(causes))
                service.observer.interrupted()
                oversight.health.interrupted(str(reason))
                oversight.budget.aborted()
                if failures % 3 == 0:  # the trouble may be the member's own
                    leave_group()
                service.sleep(min(0.1 * 2 ** min(failures, 10), _MOST_BACKOFF_SECONDS))
            yield
