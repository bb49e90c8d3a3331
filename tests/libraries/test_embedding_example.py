"""The example embeds only the lines that a growing file has gained."""

from pathlib import Path

from support import ROOT, python

NOTES = ["The train leaves at nine.", "Buy milk and eggs.", "The cat sees the vet on Friday."]


def test_only_new_notes_are_embedded(here):
    def search(notes, question):
        Path("notes.txt").write_text("\n".join(notes))
        done = python(ROOT / "examples/embed_notes.py", "notes.txt", question)
        assert "stateless" not in done.stderr
        return done.stdout.splitlines()

    assert search(NOTES, "What groceries do I need?") == ["embedding 4", NOTES[1]]
    grown = ["The rent is due on Monday.", *NOTES[::-1]]
    assert search(grown, "When is my pet's appointment?") == ["embedding 2", NOTES[2]]
