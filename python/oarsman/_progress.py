"""A progress bar on stderr."""

from __future__ import annotations

import sys
import time

_CELLS = 24


class ProgressBar:
    def __init__(self, total: int | None) -> None:
        self.total = total
        self._done = 0
        self._started = self._drawn = time.monotonic()
        # Notebooks redraw a line too. A log gets a line now and then.
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._is_finished = False

    def advance(self, count: int) -> None:
        self._done += count
        if self._done == self.total:
            self.finish()
        elif time.monotonic() - self._drawn > (0.2 if self._redraws else 30) and not self._is_finished:
            self._draw("" if self._redraws else "\n")

    def finish(self) -> None:
        if not self._is_finished:
            self._is_finished = True
            self._draw("\n")

    def _draw(self, end: str) -> None:
        self._drawn = time.monotonic()
        rate = self._done / max(self._drawn - self._started, 1e-9)
        line = f"{self._done}  {rate:,.1f}/s"
        if self.total:
            bar = "=" * (_CELLS * self._done // self.total)
            line = f"[{bar:{_CELLS}}] {self._done}/{self.total}  {rate:,.1f}/s"
            if 0 < self._done < self.total:
                line += f"  {(self.total - self._done) / rate:.0f} s left"
        print(f"\r{line:72}" if self._redraws else line, end=end, file=sys.stderr, flush=True)
