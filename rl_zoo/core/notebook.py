"""Showing progress, pictures and videos below a notebook's cell. Anywhere else, these do nothing."""

import html
import sys
from pathlib import Path
from typing import Any


def is_notebook() -> bool:
    return hasattr(sys.modules["IPython"].get_ipython(), "kernel") if "IPython" in sys.modules else False


def show_file(path: Path) -> None:
    """A picture or a video. It becomes part of the notebook."""
    if is_notebook() and path.exists():
        from IPython.display import Image, Video, display

        display(Video(path, embed=True) if path.suffix == ".mp4" else Image(path, retina=path.suffix == ".png"))


class InlineBar:
    """A progress bar of plain HTML, so that it needs no widgets."""

    def __init__(self) -> None:
        self.handle: Any = None

    def show(self, share: float, text: str) -> None:
        from IPython.display import display

        bar = f'<progress value="{min(share, 1):.3f}" style="width: 20em"></progress> {html.escape(text)}'
        content = {"text/html": bar, "text/plain": text}
        if self.handle is None:
            self.handle = display(content, raw=True, display_id=True)
        else:
            self.handle.update(content, raw=True)
