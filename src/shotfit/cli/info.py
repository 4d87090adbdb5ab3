"""shotfit info"""

from shotfit.cli import flags
from shotfit.cli.output import percent, print_json, print_table


def run(model: flags.Model, as_json: flags.Json = False) -> None:
    """Show what a model holds and how it was made."""
    from shotfit.saving.models import summary

    saved = summary(model)
    if as_json:
        print_json(saved)
        return
    training, backbone, templates = saved["training"], saved["backbone"], saved["templates"]
    multi_label = saved["options"].get("multi_label")
    estimate = training.get("estimated_micro_f1" if multi_label else "estimated_accuracy")
    measure = "Expected F1" if multi_label else "Expected accuracy"
    facts = {
        "Method": saved["method"],
        "Options": " ".join(f"{key}={_short(value)}" for key, value in saved["options"].items()),
        "Pretrained model": backbone["id"],
        "Its revision": backbone["revision"],
        "Template": templates[0] if len(templates) == 1 else f"{len(templates)} sentences",
        "Learned values": f"{saved['parameters']:,}",
        "Imported from": training.get("imported_from"),
        "Recipe": training.get("recipe"),
        "Seed": training.get("seed"),
        "Training images": training.get("images"),
        measure: None if estimate is None else percent(estimate),
        "But": training.get("caveat") if estimate is not None else None,
        "Written by": f"shotfit {saved['shotfit_version']}, format {saved['format_version']}",
    }
    print_table((name, fact) for name, fact in facts.items() if fact not in (None, ""))
    print()
    counts = training.get("images_per_class", {})
    print_table(
        ((c["label"], counts.get(str(c["label"]), "-"), c["text"]) for c in saved["classes"]),
        header=("Keyword" if multi_label else "Class", "Images", "Read by the model as"),
    )


def _short(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else repr(value)
