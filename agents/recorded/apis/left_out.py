"""What the readers understand and do not keep, in the summary's words."""

from django.utils.translation import gettext_noop

ATTACHMENTS = gettext_noop("images and other attachments")
CALLS_IN_TEXT = gettext_noop("answers with a call written as text")
EARLIER_REQUESTS = gettext_noop("records that repeat the turns of another, and were joined to its run")
EXPECTATIONS = gettext_noop("expected or rejected answers")
INJECTED = gettext_noop("messages that a program added")
INSTRUCTIONS = gettext_noop("system messages")
OTHER_CHOICES = gettext_noop("alternative answers")
PARTIAL = gettext_noop("partial events")
REASONING = gettext_noop("reasoning blocks")
REQUESTS_TO_PEOPLE = gettext_noop("requests for a confirmation or a credential")
SETTINGS = gettext_noop("tool lists and settings")
UNKNOWN = gettext_noop("blocks of an unknown kind, with no call in them")
USERS_CALLS = gettext_noop("calls by the simulated user")
WRONG_TASKS = gettext_noop("tasks that differ from their run's own checks")
