"""Feedback on the exercises, with no network and no grading library."""

from rlcourse.grading.checker import Verdict, check, judge, score

__all__ = ["Verdict", "check", "judge", "score"]
