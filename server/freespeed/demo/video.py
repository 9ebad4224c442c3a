"""One scene at several rates, side by side and in real time."""

import io
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from freespeed.demo.bench import Bench
from freespeed.demo.roles import LATENCY
from freespeed.errors import FreeSpeedError
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.episode import EpisodeResult
from freespeed.evaluation.learning import warm_up_seeds
from freespeed.sim.env import StackEnv
from freespeed.sim.policy import StackPolicy
from freespeed.sim.task import CONTROL_HZ

PANELS = tuple(Cell("guarded", rate, latency=LATENCY) for rate in (0.5, 1.0, 2.0, 4.0))

_FORMATS = {".gif": "GIF", ".webp": "WEBP"}
_CAPTION_HEIGHT = 36
_LAST_FRAME_MS = 2000
_INK, _GOOD, _BAD = "#16202e", "#0f7440", "#c01c1c"


def write_video(path: Path, seed: int) -> None:
    """Film the scene of `seed` once for each panel, whatever the outcome, as GIF or WebP."""
    if path.suffix.lower() not in _FORMATS:
        raise FreeSpeedError(f"cannot write {path}: end its name in .gif or .webp")
    if not path.parent.is_dir():
        raise FreeSpeedError(f"cannot write {path}: there is no folder {path.parent}")
    env = StackEnv()
    films = [_film(env, cell, seed) for cell in PANELS]
    width, height = films[0][0].size
    frames = []
    for tick in range(max(map(len, films))):
        frames.append(Image.new("RGB", (width * len(films), height)))
        for place, film in enumerate(films):
            frames[-1].paste(film[min(tick, len(film) - 1)], (place * width, 0))
    # With one palette for all frames, only what moves is stored again.
    palette = frames[-1].quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    animation = io.BytesIO()
    first.save(
        animation,
        _FORMATS[path.suffix.lower()],
        save_all=True,
        append_images=rest,
        duration=[1000 // CONTROL_HZ] * len(rest) + [_LAST_FRAME_MS],
        loop=0,
        lossless=True,
    )
    try:
        path.write_bytes(animation.getvalue())
    except OSError as error:
        raise FreeSpeedError(f"cannot write {path}: {error.strerror}") from None


def _film(env: StackEnv, cell: Cell, seed: int) -> list[Image.Image]:
    bench, pictures = Bench(env, StackPolicy(), cell), dict[int, Image.Image]()
    for warm_up in warm_up_seeds(bench.profile, cell):
        bench.episode(warm_up)

    def shoot(tick: int) -> None:
        pictures[tick] = Image.fromarray(env.render())

    episode, title = bench.episode(seed, shoot), f"{cell.rule}, rate {cell.rate:g}x"
    return [_label(picture, title, *_clock(episode, n)) for n, picture in pictures.items()]


def _clock(episode: EpisodeResult, tick: int) -> tuple[str, str]:
    time = f"{min(tick, episode.ticks) / CONTROL_HZ:.1f} s"
    if tick < episode.ticks:
        return time, _INK
    return (f"stacked in {time}", _GOOD) if episode.success else (f"failed after {time}", _BAD)


def _label(picture: Image.Image, title: str, caption: str, colour: str) -> Image.Image:
    size = picture.width, picture.height + 2 * _CAPTION_HEIGHT
    panel = Image.new("RGB", size, picture.getpixel((0, 0)))
    panel.paste(picture, (0, _CAPTION_HEIGHT))
    pen, font = ImageDraw.Draw(panel), ImageFont.load_default(22)
    middle, inset = panel.width / 2, _CAPTION_HEIGHT / 2
    pen.text((middle, inset), title, _INK, font, "mm")
    pen.text((middle, panel.height - inset), caption, colour, font, "mm")
    return panel
