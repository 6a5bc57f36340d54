"""Where a task stands for one person, in the words that the widgets show. One that is not begun has ""."""

SUBMITTED = "submitted"
RATED = "rated"
EDITED = "edited, not submitted"
DRAFT = "in draft"
SKIPPED = "skipped"
TAKEN = "captioned by others"
CLAIMED = "open with others"
MISSING = "missing"

TO_DO = ("", DRAFT)
