"""Figures as cell outputs: still, under a slider, or in motion.

Every frame is drawn in advance and kept in the output, so a slider needs no kernel and no network.
"""

import base64
import io
from collections.abc import Iterable
from html import escape

from IPython.display import HTML, display
from matplotlib.figure import Figure
from PIL import Image

from rlcourse import _checks
from rlcourse.plots.text import say

_STILL_DPI, _FRAME_DPI = 140, 115
# Pixels on the page for each inch of figure. Below the second, labels are too small to read, so on
# a phone a wide figure scrolls sideways instead of shrinking.
_FULL_SIZE, _LEAST_SIZE = 95, 58

# The handlers are attributes, since Jupyter, Colab and Sphinx each treat <script> differently.
_MOVE = (
    "const player = this.closest('.book-player'), frames = player.querySelectorAll('img');"
    "frames.forEach((frame, i) => frame.style.display = i == this.value ? '' : 'none');"
    "const label = frames[this.value].dataset.label;"
    "player.querySelector('output').value = label;"
    "this.setAttribute('aria-valuetext', label);"
)
_PLAY = (
    "const range = this.parentNode.querySelector('input');"
    "const go = frame => { range.value = frame; range.oninput(); };"
    "const stop = () => { clearInterval(this.timer); this.textContent = 'Play'; };"
    "if (this.textContent == 'Pause') return stop();"
    "this.textContent = 'Pause';"
    "if (range.value == range.max) go(0);"
    "this.timer = setInterval(() => {"
    "  go(+range.value + 1);"
    "  if (range.value == range.max) stop();"
    "}, 1000 * this.dataset.seconds);"
)


def show(figure: Figure, *, alt: str, caption: str) -> None:
    """Show a figure, with a description for those who cannot see it and a Markdown caption.

    Example:
        >>> from rlcourse.plots import panels
        >>> figure, ax = panels()
        >>> _ = ax.plot([1, 0.9, 0.81])
        >>> show(figure, alt="A line that falls.", caption="Discounting.")
        <IPython.core.display.HTML object>
        <IPython.core.display.Markdown object>
    """
    display(HTML(_viewport([_image(figure, _STILL_DPI, alt)])))
    say(caption)


def slider(
    figures: Iterable[Figure],
    labels: Iterable[object],
    *,
    name: str,
    alt: str,
    caption: str,
    start: int = 0,
) -> None:
    """Show one figure at a time, chosen by a slider that begins at position ``start``.

    ``name`` says what the slider sets, and ``labels`` give its value for each figure, both in plain
    text. Give every figure the same size and axis limits, so that only the data move.

    Example:
        >>> from rlcourse.plots import panels
        >>> def frame(gamma):
        ...     figure, ax = panels()
        ...     ax.plot([gamma**t for t in range(20)])
        ...     ax.set_ylim(0, 1)
        ...     return figure
        >>> gammas = [0.5, 0.9]
        >>> slider(map(frame, gammas), gammas, name="γ", alt="A falling line.", caption="Weights.")
        <IPython.core.display.HTML object>
        <IPython.core.display.Markdown object>
    """
    display(HTML(_player(figures, labels, name, alt, start, button="")))
    say(caption)


def animate(
    figures: Iterable[Figure],
    labels: Iterable[object] | None = None,
    *,
    name: str = "frame",
    alt: str,
    caption: str,
    seconds: float = 0.3,
    start: int = 0,
) -> None:
    """Like :func:`slider`, with a button that plays the figures in turn for ``seconds`` each.

    Nothing moves until the reader asks. Without ``labels``, the figures are numbered from 1.

    Example:
        >>> from rlcourse.plots import panels
        >>> figures = [panels()[0] for _ in range(2)]
        >>> animate(figures, alt="Two empty plots.", caption="Nothing yet.", seconds=0.5)
        <IPython.core.display.HTML object>
        <IPython.core.display.Markdown object>
    """
    if not seconds > 0:
        raise ValueError(f"seconds must be positive, but got {seconds}.")
    button = (
        f'<button type="button" style="min-width: 4.5em" data-seconds="{seconds:g}" '
        f'onclick="{escape(_PLAY)}">Play</button>'
    )
    display(HTML(_player(figures, labels, name, alt, start, button)))
    say(caption)


def _player(
    figures: Iterable[Figure],
    labels: Iterable[object] | None,
    name: str,
    alt: str,
    start: int,
    button: str,
) -> str:
    frames, start = list(figures), _checks.count("start", start, low=0)
    texts = [str(label) for label in (range(1, len(frames) + 1) if labels is None else labels)]
    if len(texts) != len(frames):
        raise ValueError(f"labels has {len(texts)} entries, but figures has {len(frames)}.")
    if start >= len(frames):
        raise ValueError(f"start is position {start}, but figures has only {len(frames)} entries.")
    images = [
        _image(figure, _FRAME_DPI, f"{alt} Shown for {name} = {text}.", text, hidden=i != start)
        for i, (figure, text) in enumerate(zip(frames, texts, strict=True))
    ]
    first = escape(texts[start])
    return (
        f'<div class="book-player">{_viewport(images)}'
        '<div style="display: flex; gap: 0.7em; align-items: center; max-width: 32em; '
        f'margin: 0.4em auto">{button}'
        f'<input type="range" min="0" max="{len(frames) - 1}" value="{start}" autocomplete="off" '
        f'aria-label="{escape(name)}" aria-valuetext="{first}" oninput="{escape(_MOVE)}" '
        'style="flex: 1; min-width: 5em; height: 2em">'
        # The read-out has a fixed width, or the slider would change length under the reader's hand.
        f'<span style="width: {len(name) + 3 + max(map(len, texts))}ch; text-align: left">'
        f'{escape(name)} = <output aria-live="off">{first}</output></span></div></div>'
    )


def _viewport(images: list[str]) -> str:
    style = "overflow-x: auto; text-align: center"
    return f'<div class="book-figure" style="{style}">{"".join(images)}</div>'


def _image(figure: Figure, dpi: int, alt: str, label: str = "", hidden: bool = False) -> str:
    drawn, packed = io.BytesIO(), io.BytesIO()
    # An opaque white ground keeps the figure legible on a dark page.
    figure.savefig(
        drawn, format="png", dpi=dpi, facecolor="white", pil_kwargs={"compress_level": 0}
    )
    Image.open(drawn).convert("RGB").save(packed, "webp", lossless=True, quality=40, method=2)
    full, least = (round(size * figure.get_figwidth()) for size in (_FULL_SIZE, _LEAST_SIZE))
    style = f"width: {full}px; min-width: {least}px; max-width: 100%"
    return (
        f'<img src="data:image/webp;base64,{base64.b64encode(packed.getvalue()).decode()}" '
        f'alt="{escape(alt)}" data-label="{escape(label)}" '
        f'style="{style}{"; display: none" * hidden}">'
    )
