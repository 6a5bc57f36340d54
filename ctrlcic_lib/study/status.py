"""Where a task stands for one person, in the words that the widgets show. One that is still to do has ""."""

SUBMITTED = "submitted"
RATED = "rated"
EDITED = "edited, not submitted"
SKIPPED = "skipped"
TAKEN = "captioned by others"
CLAIMED = "open with others"
MISSING = "missing"
