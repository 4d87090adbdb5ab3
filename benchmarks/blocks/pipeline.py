"""What `predict` costs beside the model."""


def overheads(results):
    yield (
        "First `predict`, without the model",
        "Milliseconds a JPEG",
        "Pillow's decoding and resizing",
    )
    for row in results.rows("pipeline", size=...):
        size = " by ".join(f"{side:,}" for side in row["size"])
        yield f"{size} pixels", f"{row['shotfit_ms']:.1f}", f"{row['pillow_ms']:.1f}"
    few, many = results.rows("pipeline", files=...)
    yield (
        f"A second `predict` over {many['files']:,} unchanged files takes {many['seconds']:.0f} s "
        f"and {many['peak_gb']:.2f} GB, start-up included. Over {few['files']:,} it takes "
        f"{few['seconds']:.1f} s and {few['peak_gb']:.2f} GB. All times are the processor's, with "
        "an `auto` model of 21 classes and a stand-in for the image tower that costs nothing."
    )
