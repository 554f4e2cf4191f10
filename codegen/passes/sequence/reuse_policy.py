"""The options that decide when a descriptor may be used again."""

from typing import NamedTuple


class ReusePolicy(NamedTuple):
    is_safe: bool = True
    """A descriptor is rewritten only when its task is proven finished."""
    is_guarded: bool = True
    """The queue guard is on, so its polls count as proofs."""
    warns: bool = False
    """Each free that is not proven safe gets a warning."""
