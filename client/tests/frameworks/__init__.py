"""One agent in each framework, with the framework's own scripted model.

`model(turns)` calls `send` for each recipient of each turn, reusing its ids, and then answers.
`play(turns, folder)` starts or resumes a conversation. It returns what the model was told, or None at a pause.
What the tool does goes to `folder/sent`. A third argument is a function to be `send` in its place.
"""


def deliver(folder, to, copies):
    if to == "approve" and copies == 0:
        raise RuntimeError("No copies")
    with (folder / "sent").open("a") as file:
        file.write(f"{to} {copies!r}\n")
    return f"Sent to {to}"


def arguments(to):
    return to if isinstance(to, dict) else {"to": to}
