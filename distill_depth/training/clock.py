"""A run's budget, in steps or in time."""

import time


class Clock:
    """Counts one command's seconds, and when it must end if it has a time budget."""

    def __init__(self, minutes: float | None, started: float | None = None) -> None:
        self.started = time.monotonic() if started is None else started
        self.end = None if minutes is None else self.started + 60 * minutes
        self._earlier = 0.0

    @property
    def seconds(self) -> float:
        """Spent on the run so far, earlier commands included."""
        return self._earlier + time.monotonic() - self.started

    @property
    def left(self) -> float | None:
        return None if self.end is None else self.end - time.monotonic()

    def deadline(self, share: float) -> float | None:
        """When this share of the time that is left will be gone."""
        return None if self.left is None else time.monotonic() + share * self.left

    def resume(self, seconds: float, left: float | None) -> None:
        self._earlier = seconds
        self.end = None if left is None else self.started + left
