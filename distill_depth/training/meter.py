"""The progress bar of a training run."""

import time
from collections import deque
from collections.abc import Mapping
from datetime import timedelta

from rich.progress import BarColumn, Progress, TextColumn

from distill_depth.progress import console, printable


class Meter(Progress):
    """Shows loss terms, pictures per second and time left. A log file gets occasional lines."""

    def __init__(self, name: str, shown: bool) -> None:
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(12),
            TextColumn("{task.fields[status]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not (shown and console.is_terminal),
        )
        self._name, self._shown = (name := printable(name)), shown
        self._bar = self.add_task(name, total=1, status="")
        self._recent: deque[tuple[float, float, int]] = deque(maxlen=60)
        self._next_line = time.monotonic() + 15

    def show(self, step: int, share: float, pictures: int, terms: Mapping[str, float]) -> None:
        now = time.monotonic()
        self._recent.append((now, share, pictures))
        # The older half is left out, because the first steps are slow.
        began, first_share, first_pictures = self._recent[(len(self._recent) - 1) // 2]
        if share <= first_share:
            return
        left = timedelta(seconds=round((now - began) * (1 - share) / (share - first_share)))
        rate = (pictures - first_pictures) / (now - began)
        losses = " ".join(f"{name} {value:.3f}" for name, value in terms.items())
        status = f"step {step} | {rate:.0f} pictures/s | {left} left | {losses}"
        self.update(self._bar, completed=share, status=status)
        if self._shown and self.disable and now >= self._next_line:
            console.print(f"{self._name}: {status}")
            self._next_line = now + 60
