"""What a call reads and writes outside its key: watched on a miss, and checked before a hit.

Hooks (`filesystem`, `commands`, `environment`, `modules`, `libraries`) notice things, and a
`Reporter` turns those that concern the user into events. A `Watch` collects the events of one call,
and its `Account` makes a record of them, which `changes` compares with the world.
"""

from .account import pattern_for
from .comparison import Comparison
from .context import locks_above, unwatched
from .events import Record
from .mentions import mention
from .records import changed_among, changes, identity, listing, merged, pass_up
from .settings import settings_here
from .watch import Watch

__all__ = [
    "Comparison",
    "Record",
    "Watch",
    "changed_among",
    "changes",
    "identity",
    "listing",
    "locks_above",
    "mention",
    "merged",
    "pass_up",
    "pattern_for",
    "settings_here",
    "unwatched",
]
