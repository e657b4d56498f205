"""Results that take too long for a chapter, recorded with the settings that made them.

``rlcourse experiment NAME`` remakes one.
"""

from rlcourse.experiments.records import load_record

__all__ = ["load_record"]
