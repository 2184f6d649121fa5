"""What a trace has or lacks that its run does not keep, in the summary's words."""

from django.utils.translation import gettext_noop

ARGUMENTS = gettext_noop("arguments that the trace did not record, whose calls are kept with none")
CALLS_ELSEWHERE = gettext_noop("calls in a history that another run has")
CUT_MESSAGES = gettext_noop("lists of messages that were cut short")
LONE_RESULTS = gettext_noop("results that name no call of their run")
OTHER_SIGNALS = gettext_noop("batches of logs or metrics")
OTHER_SPANS = gettext_noop("spans that are of no agent, model or tool")
OWN_SPANS = gettext_noop("Visto's own spans")
PROMPTS = gettext_noop("prompts that an agent or a program wrote")
UNNAMED_CALLS = gettext_noop("requests for tools that no span names")
