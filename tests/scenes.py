"""Made-up photographs, and things that only look alike."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter


def scene(seed, fine_seed=None):
    """Detail at three scales, as a photograph has. The finest two may come from another seed."""
    seeds = {14: seed, 5: fine_seed or seed, 2: fine_seed or seed}
    noises = {s: np.random.default_rng([s, seeds[s]]).normal(size=(180, 240)) for s in seeds}
    grey = 128 + sum(60 * sigma * gaussian_filter(noise, sigma) for sigma, noise in noises.items())
    return Image.fromarray(grey.clip(0, 255).astype("u1")).convert("RGB")


def grainy(image, seed):
    grain = np.random.default_rng(seed).normal(0, 2, (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype("u1"))


def on_a_stand(seed):
    """A stamp, of half a percent of the picture, beside a chart and a scale."""
    draw = ImageDraw.Draw(stand := Image.new("RGB", (240, 240), (225, 228, 230)))
    for patch, colour in enumerate(np.random.default_rng(0).integers(20, 235, (12, 3)).tolist()):
        draw.rectangle((24 + 16 * patch, 200, 37 + 16 * patch, 216), tuple(colour))
        draw.line((22, 24 + 12 * patch, 34, 24 + 12 * patch), "black")
    stand.paste(scene(seed).resize((17, 17)), (110, 90))
    return grainy(stand, seed)


def at_night(seed):
    """Only the last digit of the time differs, at the very edge."""
    draw = ImageDraw.Draw(frame := Image.new("RGB", (320, 240), (9, 9, 9)))
    draw.rectangle((0, 222, 320, 240), "white")
    draw.text((8, 225), f"TRAIL 2  4 C  2019-11-30 23:40:1{seed}", "black", font_size=12)
    return grainy(frame, seed)
