"""Tells when it is a reservation that keeps a job waiting, and says so with the reservation's name and times."""

from collections.abc import Sequence
from functools import cached_property

from reconciler.model.diagnostics import first_few
from reconciler.model.phases import Reason
from reconciler.model.quantities import describe
from reconciler.model.reservations import Window
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.quota import QuotaTree, QuotaUsage
from reconciler.scheduling.reservations.access import FULL_ACCESS, Timetable, overlapped, reachable_nodes
from reconciler.scheduling.types import Option, PendingJob, Wait

_NAMED = 3


class WindowWaits:
    """Answers for one instant."""

    def __init__(self, windows: Sequence[Window], node_index: NodeIndex, tree: QuotaTree, now: int) -> None:
        self._empty, self._now = Timetable(windows, node_index, now), now
        """A timetable with no job in it."""
        self._unused = QuotaUsage(tree)
        self._shut_out: dict[Option, Window | None] = {}
        self._guaranteed: dict[Option, bool] = {}

    def is_awaiting(self, job: PendingJob, option: Option) -> bool:
        """Whether no other job's end would let the job start, but only the opening or the end of a window."""
        if not self._empty.windows:
            return False
        return bool(self.shutting_out(option)) or not (job.preemptible or self._could_be_guaranteed(option))

    def _could_be_guaranteed(self, option: Option) -> bool:
        """Whether a `min`, or a window that is open now, would guarantee the job if every other job ended."""
        if option not in self._guaranteed:
            inside = self._empty.access(option, self._now, self._now).inside(option.gang, self._empty.node_index)
            places = (access.place(self._idle, option.gang, {}) for _, access in inside)
            self._guaranteed[option] = bool(self._unused.guaranteed(option)) or any(places)
        return self._guaranteed[option]

    def shutting_out(self, option: Option) -> Window | None:
        """A window that would keep the job from starting now even if every other job ended."""
        if not self._empty.windows:
            return None
        if option not in self._shut_out:
            self._shut_out[option] = self.barring(option, self._empty, self._idle)
        return self._shut_out[option]

    def barring(self, option: Option, timetable: Timetable, free: FreeResources) -> Window | None:
        """A window that keeps the job from the only places that are free for it."""
        access = timetable.access(option, self._now, self._now)
        if access is FULL_ACCESS or access.place(free, option.gang, {}):
            return None
        places = free.place(option.gang)
        if not places:
            return None
        return access.obstacle(places) or access.obstacle_to_total(option.gang, free.node_index)

    def wait(self, window: Window, option: Option) -> Wait:
        """The wait of a job that this window keeps out."""
        # A drain bars more than its own nodes to a job that roams.
        declared = next(each for each in self._empty.windows if each.name == window.name)
        message = self._message(declared, option)
        if declared.nodes != window.nodes:
            nodes = first_few(sorted(reachable_nodes(declared, option.gang, self._empty.node_index)), _NAMED)
            message += (
                f". Its kind cannot be kept off {nodes} when it is submitted outside Git, so it starts nowhere "
                "until that is cordoned. A nodeSelector for other nodes would let it start"
            )
        return Wait(Reason.RESERVED, message + self._others(option, declared))

    def with_note(self, wait: Wait, option: Option) -> Wait:
        """The wait of a job that lacks quota or room, with the windows that give it more or leave it less."""
        if not self._empty.windows:
            return wait
        own = next((each for each in self._empty.windows if option.queue in each.queues), None)
        note = f". Its queue has reservation {own.name} {own.period}" if own else ""
        if wait.reason in (Reason.NO_CAPACITY, Reason.FRAGMENTED):
            note += self._others(option)
        return wait._replace(message=wait.message + note)

    def _others(self, option: Option, named: Window | None = None) -> str:
        """A further sentence on the windows of other queues that the job would overlap on its nodes, or nothing."""
        usable = self._empty.node_index.usable_by(option.gang)
        windows = (each for each in overlapped(self._empty.windows, option, self._now, self._now) if each is not named)
        names = [each.name for each in windows if option.queue not in each.queues and not each.nodes.isdisjoint(usable)]
        return f". It also has to keep clear of reservation {first_few(names, _NAMED)}" if names else ""

    @cached_property
    def _idle(self) -> FreeResources:
        index = self._empty.node_index
        return FreeResources(index, index.available)

    def _message(self, window: Window, option: Option) -> str:
        if window.resources:
            takes = "keeps " + " and ".join(describe(*each) for each in window.resources) + " free"
        else:
            usable = self._empty.node_index.usable_by(option.gang)
            takes = f"takes {first_few(sorted(window.nodes & usable), _NAMED)}"
        if option.queue in window.queues:
            return f"reservation {window.name} has too little left for it {window.period}, and the rest is taken"
        if window.is_open(self._now):
            return f"reservation {window.name} {takes} {window.period}"
        if option.time_limit is None:
            return f"reservation {window.name} {takes} {window.period}. With a timeLimit it might start before"
        return f"it could not end before reservation {window.name}, which {takes} {window.period}"
