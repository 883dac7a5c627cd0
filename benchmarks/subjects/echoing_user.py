"""The load test's Python user. Its words show which episode's message and state it was given."""


def speak(evidence, rows):
    if evidence.reply.startswith("Done"):
        return None
    names = ", ".join(row["name"] for row in rows)
    return {"do": [{"tool": "list_items"}], "say": f"You said: {evidence.reply} I see: {names}"}
