"""Runs a check on random cases: the same ones or new ones, few or many, as the profile says.

These cases come from plain seeds, because the tests assert what they reach, and that must not
change with the version of Hypothesis.
"""

import random
from collections import Counter

from hypothesis import settings

_USUAL_EXAMPLES = 100


def sample(check, cases):
    """Calls `check(rng, seen)` for each case. Returns `seen`, where it counts what it meets."""
    profile, seen = settings(), Counter()
    first = 0 if profile.derandomize else random.SystemRandom().getrandbits(48)
    for seed in range(first, first + cases * profile.max_examples // _USUAL_EXAMPLES):
        try:
            check(random.Random(seed), seen)
        except Exception as error:
            error.add_note(f"to repeat this case, pass the check random.Random({seed})")
            raise
    return seen


def assert_reached(seen, outcomes):
    missing = [outcome for outcome in outcomes if not seen[outcome]]
    assert not missing, f"no case reached {missing}; they reached {dict(seen)}"
