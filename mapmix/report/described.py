"""The methods that both engines' results and estimators share."""

import os
from pathlib import Path
from typing import Any

from mapmix.analysis.profiles.profile import Profile, profile
from mapmix.report.page import write_report


class Described:
    def profile(self, frame: Any = None, **options: Any) -> Profile:
        """How each group differs, on the columns used and on ``frame``'s. See ``mm.profile``."""
        return profile(self, frame, **options)

    def report(
        self, path: str | os.PathLike[str], extra: Any = None, *, title: str | None = None
    ) -> Path:
        """Write a page for a colleague. ``extra`` has other columns. See ``mm.write_report``."""
        return write_report(self, path, extra, title=title)
