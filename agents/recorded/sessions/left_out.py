"""What these readers understand and do not keep, in the summary's words."""

from django.utils.translation import gettext_noop

COPIED_CALLS = gettext_noop("calls that a fork copied from another session")
CUT_LINES = gettext_noop("last lines that were cut short")
EMPTY_SESSIONS = gettext_noop("sessions with no prompt and no call")
INJECTED = gettext_noop("prompts that the user did not write")
LIVE_SESSIONS = gettext_noop("sessions that the hook recorded live")
MISSING_SUB_AGENTS = gettext_noop("sub-agents whose own files were not given")
OTHER_LINES = gettext_noop("lines that are no message or call")
STRAY_RESULTS = gettext_noop("results that name no call")
THOUGHTS = gettext_noop("thoughts, images and documents")
USERS_COMMANDS = gettext_noop("commands that the user ran")
