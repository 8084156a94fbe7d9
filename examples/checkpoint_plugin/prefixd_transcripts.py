"""A version 2 checkpoint provider that keeps each checkpoint's prose as a Markdown file.

Install it beside prefixd, then:

    TRANSCRIPTS_DIR=~/transcripts prefixd serve --checkpoint-providers transcripts
"""

import os
import tempfile
from pathlib import Path


class Transcripts:
    checkpoint_version = 2

    def __init__(self):
        self.folder = Path(os.environ["TRANSCRIPTS_DIR"]).expanduser()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def save(self, messages, checkpoint, require_checkpoint=False):
        text = "".join(f"## {message['role']}\n\n{message['content']}\n\n" for message in messages)
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as draft:
            draft.write(text.encode(errors="backslashreplace"))
            if require_checkpoint:  # history is dropped on our word, so it must be on the disk
                draft.flush()
                os.fsync(draft.fileno())
        # Named by the checkpoint, so that a second call for it replaces the first.
        name = f"{checkpoint.tenant}-{checkpoint.id}.md"
        os.replace(draft.name, self.folder / name)
        return f"A transcript of the conversation so far is in {name}."
