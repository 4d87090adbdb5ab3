"""What a field's checks found, for each class and as a whole, for those who must rely on it."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from shotfit.archive.audit.bounds import ASSURANCE
from shotfit.datasets.projects import NONE
from shotfit.project.checks import Checks
from shotfit.project.gallery import Gallery
from shotfit.project.guesses import NO_CLASS, Counts, Promise, States
from shotfit.project.labels import counted
from shotfit.project.samples import Sample

METHOD = (
    "A model learned from the labels given by hand, and guessed the others. Its surest guesses "
    "were set apart before any was looked at. People then labelled those pictures in a random "
    "order, without seeing the guesses, until the answers showed that few enough of the rest can "
    "be wrong (a confidence sequence: Waudby-Smith and Ramdas, 2020). 90% assurance means that, "
    "however bad the model and however many checks are tried, luck gives a false promise at most "
    "one time in ten. The promise is about the assured labels together, so one class may be less "
    "right. Labels given by hand are taken to be right."
)
KEYWORD_METHOD = (
    "A model learned from the keywords given by hand, and guessed the others. Its surest guesses "
    "were set apart before any was looked at. People then gave pictures all their keywords, "
    "without seeing the guesses, until the answers showed that few enough of the rest can be wrong "
    "(a confidence sequence: Waudby-Smith and Ramdas, 2020). The pictures were drawn at random, "
    "each as likely as it had keywords, and each counted once, since the keywords of one picture "
    "may be wrong together. 90% assurance means that, however bad the model and however many "
    "checks are tried, luck gives a false promise at most one time in ten. The promise is about "
    "the assured keywords together, so one keyword may be less right. The number of missing "
    "keywords is an estimate from the same answers, and is no promise. Keywords given by hand are "
    "taken to be right."
)

Judgement = Literal["weak", "too few", "fine", "not assured"]
_ORDER: tuple[Judgement, ...] = "weak", "too few", "fine", "not assured"

_ENOUGH = 10  # answers, below which a class without a mistake could still be a quarter wrong
_TAIL = 0.05  # of a 90% interval
_LEAST_CORRECTED = 3


@dataclass(frozen=True)
class Finding:
    """How one class or keyword fared.

    Attributes:
        class_id: Its id.
        label: Its name.
        mine: Its pictures that a person has labelled.
        assured: Those that a check assures.
        left: Those that are only guessed to be of it.
        asked: The checks' random pictures that were guessed to be of it.
        right: How many of those were.
        corrected: The pictures that were assured as this class, and have been given another.
        interval: An exact 90% interval for the share of such guesses that is right.
        verdict: "weak" if there are more mistakes than chance explains at the target, "too few" if
            the checks saw too little of it, "fine", or "not assured" if nothing rests on a check.
        sentence: The same in plain words.
        missed: The checks' random pictures that have this keyword, and were not given it.
        unasked: The labelled and assured pictures that say nothing of this keyword, since it was
            added later.
    """

    class_id: int
    label: str
    mine: int
    assured: int
    left: int
    asked: int
    right: int
    corrected: int
    interval: tuple[float, float] | None
    verdict: Judgement
    sentence: str
    missed: int = 0
    unasked: int = 0


@dataclass(frozen=True)
class Record:
    """One check. Its first seven attributes are those of `Progress`.

    Attributes:
        assured: How many pictures it assures now.
        share: Of those that is right at the least.
        who: Who began it.
        began: When, in ISO format. It is empty for a check of version 0.2, as are the names.
        ended: Likewise.
        answerers: How many answers each person gave.
        risk: Its share of the field's 10%. None for a check of version 0.2, which took it all.
    """

    attempt: int
    target: float
    passed: bool | None
    is_stopped: bool
    covered: int
    answered: int
    right: int
    assured: int
    share: float | None
    who: str
    began: str
    ended: str
    answerers: dict[str, int]
    risk: float | None


@dataclass(frozen=True)
class Summary:
    """A field's promise, and all that it rests on. The four counts add up to `pictures`.

    Attributes:
        sentence: The promise, in words for a third person.
        pictures: Those of the archive that can be read. Copies count once.
        mine: Those that a person has labelled.
        assured: Those that a check assures.
        skipped: Those that are set aside.
        left: The others.
        most_wrong: The most mistakes that there are among the assured.
        labellers: How many labels each person gave.
        checks: Every check, the oldest first.
        findings: One for each class, the weakest first.
        counts: The same pictures, with those that have none of the classes apart.
        labels: How many labels are assured: one for each picture, or all their keywords.
        missing: About how many more keywords the assured pictures should have.
        assurance: How often such a promise holds.
    """

    sentence: str
    pictures: int
    mine: int
    assured: int
    skipped: int
    left: int
    most_wrong: int
    labellers: dict[str, int]
    checks: list[Record]
    findings: list[Finding]
    counts: Counts
    labels: int
    missing: int
    assurance: float = ASSURANCE


def summary(checks: Checks, gallery: Gallery, states: States, found: list[Finding]) -> Summary:
    labels, promises = checks.labels(), checks.standing(gallery)
    mine = [at for at in gallery.present(labels.taught) if gallery.is_inside[at]]
    counts = states.counts(len(checks.library.unreadable))
    return Summary(
        sentence=checks.sentence(gallery, for_others=True),
        pictures=counts.total - counts.unreadable,
        mine=len(mine),
        assured=counts.assured,
        skipped=counts.skipped,
        left=counts.left,
        most_wrong=sum(promise.most_wrong for promise in promises.values()),
        labellers=dict(Counter(labels.labels[gallery.ids[at]][0].who for at in mine)),
        checks=[_record(checks, sample, promises.get(sample)) for sample in checks.samples()],
        findings=found,
        counts=counts,
        labels=sum(len(promise.classes) for promise in promises.values()),
        missing=round(sum(promise.missing for promise in promises.values())),
    )


def findings(checks: Checks, gallery: Gallery, states: States) -> list[Finding]:
    """From the checks that assure something, or else from the last to have ended."""
    labels = checks.labels()
    samples = [*checks.standing(gallery)] or [own for own in checks.samples() if own.verdict][-1:]
    asked, right, corrected, missed = (Counter[int | None]() for _ in range(4))
    for sample in samples:
        corrected.update(checks.corrections(sample, labels))
        for id, is_right in checks.judged(sample, labels):
            asked[id] += 1
            right[id] += is_right
        missing = (id for answer in checks.answers(sample) for id in answer.missing)
        missed.update(map(labels.successors.get, missing))
    sizes = states.sizes_by_source()
    target, found = min((sample.target for sample in samples), default=1.0), []
    for id in [*labels.classes, *[NONE] * bool(sizes[0][NONE])]:
        mine, assured, left = (own[id] for own in sizes)
        counts = asked[id], right[id], corrected[id]
        interval = _interval(*counts[:2]) if asked[id] else None
        verdict, words = _judged(assured, *counts, interval, target)
        words += f" The model missed it in {counted(missed[id], 'checked picture')}." * bool(
            missed[id]
        )
        facts = id, labels.name(id), mine, assured, left
        found.append(Finding(*facts, *counts, interval, verdict, words, missed[id]))
    return sorted(found, key=lambda f: (_ORDER.index(f.verdict), f.right - f.asked, -f.assured))


def _judged(
    assured: int,
    asked: int,
    right: int,
    corrected: int,
    interval: tuple[float, float] | None,
    target: float,
) -> tuple[Judgement, str]:
    seen = f"{right:,} of the {asked:,} that were checked {'was' if right == 1 else 'were'} right"
    if interval and asked - right > 1 and interval[1] < target:
        return "weak", f"Looks weak: {seen}."
    # Corrections are no random sample, but each is a mistake that was there.
    if assured and corrected >= max(_LEAST_CORRECTED, 2 * (1 - target) * (assured + corrected)):
        return "weak", f"Looks weak: {counted(corrected, 'assured label')} had to be corrected."
    if not assured:
        return "not assured", "None of its labels rests on a check."
    if asked < _ENOUGH:
        return "too few", f"Too few to tell: {seen if asked else 'none was checked'}."
    return "fine", f"No clear sign of weakness: {seen}."


def _interval(asked: int, right: int) -> tuple[float, float]:
    """That of Clopper and Pearson."""
    from scipy.special import betaincinv

    low = betaincinv(right, asked - right + 1, _TAIL) if right else 0
    high = betaincinv(right + 1, asked - right, 1 - _TAIL) if right < asked else 1
    return float(low), float(high)


def _record(checks: Checks, sample: Sample, promise: Promise | None) -> Record:
    now = checks.progress(sample)
    assert now
    answers = (answer for answer in checks.answers(sample) if answer.class_id != NO_CLASS)
    ending = now.attempt, now.target, now.passed, now.is_stopped
    return Record(
        *ending,
        covered=now.covered,
        answered=now.answered,
        right=now.right,
        assured=len(promise.positions) if promise else 0,
        share=promise.share if promise else None,
        who=sample.who,
        began=sample.at,
        ended=sample.verdict.at if sample.verdict else "",
        answerers=dict(Counter(answer.who for answer in answers)),
        risk=sample.risk,
    )
