"""Changes to keywords, which keep "has not" apart from "not asked"."""

import json
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import ClassVar

from shotfit.common.errors import ShotfitError
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Keywords
from shotfit.datasets.projects import NONE, SKIPPED, as_bits, ids_in
from shotfit.project.drafts import Draft
from shotfit.project.labels import Label, class_item, counted
from shotfit.tabular.keywords import has_semicolon, levels
from shotfit.tabular.text import loose


class KeywordDraft(Draft):
    _NOUNS: ClassVar = "keyword", "keywords"

    def answer(self, keyword: int | str, answers: dict[str, bool | None]) -> None:
        if (id := self._chosen(keyword)) == NONE:
            raise ShotfitError("“None of these” is no keyword. Choose another.")
        every, implied = as_bits(frozenset(self._classes)), self._implied({id})
        merged = self._classes[id].merged
        for picture, has in answers.items():
            for one in implied if has else [id]:
                self._set(picture, one, None if has is None else Label(one, has, *self._by))
            for old in merged:  # To lack a keyword is to lack those that are part of it.
                self._set(picture, old, Label(old, False, *self._by) if has is False else None)
            own = self._rows(picture)
            if NONE not in own and own.keys() >= self._classes.keys():  # one keyword at a time
                own.pop(SKIPPED, None)
                self._store(picture, own | {NONE: Label(NONE, True, *self._by, asked=every)})
        name, pictures = self._classes[id].label, counted(len(answers), "picture")
        self.title = f"Answered “{name}” for {pictures}"

    def give_as(self, who: str, picture: str, names: Iterable[str], asked: Set[int]) -> Label:
        """Give a picture the keywords that somebody else chose, from those that were `asked`."""
        ids = self._implied({self.imported_class(Class.named(name)) for name in names})
        asked = frozenset({*asked, *ids} & self._classes.keys())
        kept = {id: own for id, own in self._rows(picture).items() if NONE < id not in asked}
        given = {id: Label(id, True, who, self._by[1]) for id in ids}
        whole = Label(NONE, True, who, self._by[1], asked=as_bits(asked))
        self._store(picture, kept | given | {NONE: whole})
        return whole

    def take_keywords(self, said: Mapping[str, Keywords], classes: Sequence[Class]) -> int:
        """As `take`, for each keyword of each picture by itself.

        A picture that the source has asked about all its `classes` is labelled. Any other is still
        to be asked about the rest, as is every picture of a source that never says "has not".
        """
        ids, taken = list(map(self._listed_keyword, classes)), 0
        names = [loose(str(own.label)) for own in classes]
        places = {name: at for at, name in enumerate(names)}
        can_deny = any(own.asked != own.has for own in said.values())
        every = frozenset(filter(None, ids))
        for picture, (has, asked, _) in said.items():
            before = json.loads(self._imported.get(picture, "[[]]"))[0]
            if not self._is_news(picture, as_said(Keywords(has, asked), names)):
                continue
            own, was = self._rows(picture), self._labels.get(picture)
            whole = own.get(NONE)
            settled = {id for id, label in own.items() if not label.is_imported}
            settled |= ids_in(whole.asked) if whole and NONE in settled else set()
            is_whole = can_deny and len(asked) == len(classes) and not settled & {NONE, SKIPPED}
            withdrawn = (places[name] for name in before if name in places)
            for at in {*has, *withdrawn} if is_whole else asked:
                is_news = at not in has or names[at] not in before
                if (id := ids[at]) and id not in settled and is_news:
                    own[id] = Label(id, at in has, *self._by, is_imported=True)
            if is_whole:
                bits = as_bits(every | ids_in(whole.asked) if whole else every)
                if not (whole and whole.asked == bits):
                    own[NONE] = Label(NONE, True, *self._by, is_imported=True, asked=bits)
            self._store(picture, own)
            taken += self._labels.get(picture) != was
        self.title = f"Took the keywords of {counted(taken, 'picture')}"
        return taken

    def _listed_keyword(self, own: Class) -> int | None:
        """None for one that was taken before, and has been removed since."""
        is_new = self._is_news(class_item(str(own.label)), own.text)
        return self.imported_class(own) if is_new else self.start.called(str(own.label))

    def _listed(self, choice: int | str | list[int | str]) -> list[int | str]:
        if not isinstance(choice, list):
            raise ShotfitError(f"This field takes a list of keywords, not {choice!r}.")
        return choice

    def _give(self, picture: str, ids: set[int]) -> None:
        """A keyword that it had keeps its time, by which a check knows that it was not missing."""
        had = {id: own for id, own in self._rows(picture).items() if own.has}
        given = {id: had.get(id, Label(id, True, *self._by)) for id in self._implied(ids)}
        given = {id: own._replace(is_imported=False) for id, own in given.items()}
        whole = Label(NONE, True, *self._by, asked=as_bits(frozenset(self._classes)))
        self._store(picture, given | {NONE: whole})

    def _move(self, id: int, into: int | None) -> None:
        """To have the old keyword is to have the new one. To lack it says nothing of the new."""
        for picture in [p for p, each in self._labels.items() if id in (o.class_id for o in each)]:
            old = (own := self._rows(picture)).pop(id)
            if into and not old.has:
                continue
            if into and not (into in own and own[into].has):
                own[into] = old._replace(class_id=into)
            self._store(picture, own)

    def _implied(self, ids: Set[int]) -> set[int]:
        """With those above them: what is in Paris is in France, if both are keywords."""
        paths = (levels(self._classes[id].label) for id in ids if id != NONE)
        above = ("|".join(path[:depth]) for path in paths for depth in range(1, len(path)))
        return set(filter(None, [*ids, *map(self._find, above)]))

    def _name(self, words: str) -> str:
        if has_semicolon(words):
            raise ShotfitError(f"“{words}” has a semicolon. Give each keyword by itself.")
        return super()._name("|".join(levels(words)))

    def _rows(self, picture: str) -> dict[int, Label]:
        return {own.class_id: own for own in self._labels.get(picture, ())}

    def _set(self, picture: str, id: int, label: Label | None) -> None:
        own = self._rows(picture)
        if label:
            own[id] = label
        else:
            own.pop(id, None)
            if whole := own.get(NONE):
                own[NONE] = whole._replace(asked=as_bits(ids_in(whole.asked) - {id}))
        self._store(picture, own)

    def _store(self, picture: str, own: Mapping[int, Label]) -> None:
        if own:
            self._labels[picture] = tuple(sorted(own.values()))
        else:
            self._labels.pop(picture, None)


def as_said(keywords: Keywords, names: Sequence[str]) -> str:
    """What a source says of one picture, as `Labels.imported` keeps it."""
    return json.dumps([sorted(names[at] for at in keywords.has), len(keywords.asked)])
