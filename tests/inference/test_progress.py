import io
import sys
import threading

from mapmix.inference import progress
from mapmix.inference.progress import progress_bar


class Watched(io.StringIO):
    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def flush(self):
        with self.changed:
            self.changed.notify_all()

    def comes_to_show(self, text):
        with self.changed:
            return self.changed.wait_for(lambda: text in self.getvalue(), timeout=60)


def test_the_innermost_phase_is_shown_whether_or_not_it_counts(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Watched())
    for name in ("_QUIET_SECONDS", "_LOG_SECONDS"):
        monkeypatch.setattr(progress, name, 0.01)
    with progress_bar("Fitting"), progress_bar("Hidden", show=False):
        assert stream.comes_to_show("Fitting...")
        with progress_bar("Sampling", 8) as advance:
            advance(2)
            assert stream.comes_to_show("25%")
    assert "Hidden" not in stream.getvalue()
