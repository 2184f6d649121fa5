"""What programs say in the user's name, in whichever format it was then saved."""

_OPENINGS = (
    *("<tool_response>", "<tool_result>", "<function_results>"),
    # The summary that replaces a long history.
    "Here is a summary of the conversation to date:",
    "You are in the middle of a conversation that",
    "This session is being continued from a previous conversation",
)


def own_words(text: str) -> str:
    """Return what the person wrote.

    A reminder may quote its own closing tag, so nothing after its opening one is kept.
    """
    if text.lstrip().startswith(_OPENINGS):
        return ""
    before, reminder, _ = text.partition("<system-reminder>")
    return before.strip() if reminder else text
