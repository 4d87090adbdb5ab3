"""Typed, documented options: one dataclass feeds Python, `--set`, the help and the saved file."""

import inspect
import math
import numbers
import sys
import textwrap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, asdict, dataclass, field, fields, replace
from functools import cache
from typing import Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

from shotfit.common.errors import ShotfitError, unknown

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KINDS: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
}
_HEADING = "Options:"
# What each class has gained since its first release. At its default, it changes no stored id.
_ADDED = {
    "Auto": ["tune", "multi_label"],
    "CoCoOp": ["meta_width"],
    "Deep": ["progressive"],
    "DynaPrompt": ["version", "slots"],
    "IVLP": ["image_depth"],
    "MaPLe": ["shared_map", "deep_words", "independent"],
    "PromptSRC": ["teacher"],
    "Tuning": ["shortlist"],
}


def option(meaning: str, default: Any = None, *, least: float = 0, most: float = math.inf) -> Any:
    """A field of a method or an adaptation: a bool, int, float, str or `Literal` of strings.

    Args:
        meaning: What `help()` and `shotfit methods` say of it.
        default: Without one it is None, until the method's `defaults` settles it.
        least: The smallest number allowed.
        most: The largest number allowed.

    Example:
        >>> penalty: float = option("weight of the shifts' squared length", 0.1)
    """
    return field(default=default, metadata={"meaning": meaning, "least": least, "most": most})


def added_defaults(options: "Options") -> dict[str, Any]:
    """The default of each option that its class gained after a release."""
    declarers = {
        key: kind for kind in type(options).__mro__[::-1] for key in inspect.get_annotations(kind)
    }
    return {
        key: spec.default
        for key, spec in _fields(type(options)).items()
        if declarers[key].__module__.startswith("shotfit.")
        and key in _ADDED.get(declarers[key].__name__, ())
    }


def identifying(options: "Options") -> dict[str, Any]:
    """The values, as ids and saved files hold them."""
    unused = added_defaults(options).items()
    return {key: value for key, value in asdict(options).items() if (key, value) not in unused}


def identifying_repr(options: "Options") -> str:
    """Its `repr`, as ids hold it."""
    text, values = repr(options), identifying(options)
    for key in [key for key in options.option_names() if key not in values]:
        text = text.replace(f", {key}={getattr(options, key)!r}", "")
    return text


@dataclass(frozen=True, kw_only=True)
class Options:
    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        # A class that gives no name must not pass for its parent.
        cls.name = vars(cls).get("name", cls.__name__.lower())
        # A type that is unusable, or not yet defined, is for the class's first use to report.
        with suppress(ShotfitError, NameError):
            cls.__doc__ = _documented(cls)

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = getattr(self, spec.name)
            if value is not None or spec.default is not None:
                object.__setattr__(self, spec.name, self._checked(spec.name, value, spec.metadata))

    @classmethod
    def option_names(cls) -> list[str]:
        """The names of all options, the inherited ones first."""
        return [spec.name for spec in fields(cls)]

    @classmethod
    def parse(cls, settings: Mapping[str, str]) -> Self:
        """An instance from values as typed on a command line, such as {"epochs": "10"}."""
        values: dict[str, Any] = {}
        for key, text in settings.items():
            if key not in (keys := cls.option_names()):
                raise unknown(f"{cls.name} option", key, keys)
            kind = _kind(cls, key)
            try:
                values[key] = _BOOLEANS[text.lower()] if kind is bool else _read(kind, text)
            except (KeyError, ValueError):
                raise cls._refusal(key, text, _expected(kind)) from None
        return cls(**values)

    @classmethod
    def describe(cls) -> dict[str, Any]:
        """The name, a summary, and what each option takes, its default and its meaning."""
        summary = (cls.__doc__ or "").partition("\n")[0]
        return {"name": cls.name, "summary": summary, "options": _described(cls, _fields(cls))}

    def filled(self, defaults: Mapping[str, Any]) -> Self:
        """A copy with these values wherever the user gave none."""
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    @classmethod
    def _checked(cls, key: str, value: Any, limits: Mapping[str, Any]) -> Any:
        kind = _kind(cls, key)
        if get_origin(kind) is Literal:
            if value not in get_args(kind):
                raise cls._refusal(key, value, _expected(kind))
            return value
        is_kind = isinstance(value, _KINDS[kind][0]) and isinstance(value, bool) == (kind is bool)
        if not is_kind:
            raise cls._refusal(key, value, _expected(kind))
        least, most = limits.get("least", -math.inf), limits.get("most", math.inf)
        if kind in (int, float) and not (least <= value <= most and -1e38 < value < 1e38):
            span = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise cls._refusal(key, value, f"finite and {span}")
        return kind(value)

    @classmethod
    def _refusal(cls, key: str, value: object, expected: str) -> ShotfitError:
        return ShotfitError(f"The {cls.name} option '{key}' must be {expected}, not {value!r}.")


def _fields(options: type[Options]) -> dict[str, Field[Any]]:
    return {spec.name: spec for spec in fields(options)}


def _described(options: type, specs: Mapping[str, Field[Any]]) -> dict[str, dict[str, Any]]:
    return {
        key: {
            "takes": _expected(_kind(options, key)),
            "default": spec.default,
            "meaning": spec.metadata.get("meaning", ""),
        }
        for key, spec in specs.items()
    }


def _documented(options: type) -> str:
    """The class's own docstring, and then its options: its own first, and the loop's last."""
    prose = inspect.cleandoc(options.__doc__ or "").partition(f"\n\n{_HEADING}\n")[0]
    # `dataclass` has not seen the class yet, so its own fields are still plain attributes.
    specs = {
        key: value if isinstance(value, Field) else field(default=value)
        for key in inspect.get_annotations(options)
        if ClassVar not in (kind := _kinds(options)[key], get_origin(kind))
        for value in [vars(options).get(key, MISSING)]
    }
    for base in options.__mro__[1:]:
        if "__dataclass_fields__" in vars(base):
            own = inspect.get_annotations(base)
            specs |= {k: spec for k, spec in _fields(base).items() if k in own and k not in specs}
    if not specs:
        return prose
    lines = [line for item in _described(options, specs).items() for line in _entry(*item)]
    parts = [prose, "\n".join([_HEADING, *lines])]
    if any(spec.default is None for spec in specs.values()):
        parts.append(
            "An open option is settled by the recipe, the backbone and the data. A fitted\n"
            "classifier's `method_` holds the values."
        )
    if "https://" in (getattr(sys.modules.get(options.__module__), "__doc__", None) or ""):
        parts.append(f"For the paper and its settings, see help({options.__module__!r}).")
    return "\n\n".join(parts)


def _entry(key: str, described: Mapping[str, Any]) -> Iterable[str]:
    default = described["default"]
    usual = (
        "open" if default is None else "needed" if default is MISSING else f"default {default!r}"
    )
    text = f"{key} ({described['takes']}; {usual}): {described['meaning']}".removesuffix(": ")
    return textwrap.wrap(text, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)


@cache
def _kinds(options: type) -> dict[str, Any]:
    """The type of each field, without any `| None`."""
    kinds = {}
    for key, hint in get_type_hints(options).items():
        is_optional = type(None) in get_args(hint) and len(get_args(hint)) == 2
        kinds[key] = next(a for a in get_args(hint) if a is not type(None)) if is_optional else hint
    return kinds


def _kind(options: type, key: str) -> Any:
    kind = _kinds(options)[key]
    if kind not in _KINDS and get_origin(kind) is not Literal:
        raise ShotfitError(
            f"The option '{key}' of {options.__name__} is a {kind}, which cannot be typed or "
            "saved. Make it a bool, an int, a float, a str or a Literal of strings."
        )
    return kind


def _read(kind: Any, text: str) -> Any:
    return text if get_origin(kind) is Literal else kind(text)


def _expected(kind: Any) -> str:
    return " or ".join(get_args(kind)) if get_origin(kind) is Literal else _KINDS[kind][1]
