"""IPTC and EXIF as XMP, by the IPTC Photo Metadata Standard and CIPA DC-010."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

from PIL.ExifTags import GPS, Base

from shotfit.archive.tagging import xmp

Tags = dict[int, Any]

_KEYWORDS, _DATE, _TIME = 25, 55, 60
_IPTC = {
    5: "dc:title",
    10: "photoshop:Urgency",
    15: "photoshop:Category",
    20: "photoshop:SupplementalCategories",
    40: "photoshop:Instructions",
    80: "dc:creator",
    85: "photoshop:AuthorsPosition",
    90: "photoshop:City",
    92: "Iptc4xmpCore:Location",
    95: "photoshop:State",
    100: "Iptc4xmpCore:CountryCode",
    101: "photoshop:Country",
    103: "photoshop:TransmissionReference",
    105: "photoshop:Headline",
    110: "photoshop:Credit",
    115: "photoshop:Source",
    116: "dc:rights",
    120: "dc:description",
    122: "photoshop:CaptionWriter",
}
# The first that a picture has is taken. Those of Windows' Explorer begin with XP.
_EXIF_TEXT = {
    Base.ImageDescription: "dc:description",
    Base.Copyright: "dc:rights",
    Base.Artist: "dc:creator",
    Base.UserComment: "exif:UserComment",
    Base.XPTitle: "dc:title",
    Base.XPSubject: "dc:description",
    Base.XPAuthor: "dc:creator",
    Base.XPComment: "exif:UserComment",
    Base.Rating: "xmp:Rating",
    Base.Make: "tiff:Make",
    Base.Model: "tiff:Model",
    Base.LensModel: "exifEX:LensModel",
    Base.ISOSpeedRatings: "exif:ISOSpeedRatings",
    Base.ExposureTime: "exif:ExposureTime",
    Base.FNumber: "exif:FNumber",
    Base.FocalLength: "exif:FocalLength",
}
_EXIF_DATES = {
    "exif:DateTimeOriginal": (
        Base.DateTimeOriginal,
        Base.SubsecTimeOriginal,
        Base.OffsetTimeOriginal,
    ),
    "xmp:CreateDate": (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
    "xmp:ModifyDate": (Base.DateTime, Base.SubsecTime, Base.OffsetTime),
}
_GPS_TEXT = GPS.GPSAltitude, GPS.GPSImgDirectionRef, GPS.GPSImgDirection, GPS.GPSMapDatum
_IN_ANY_LANGUAGE = {"dc:title", "dc:description", "dc:rights", "exif:UserComment"}
_ARRAYS = {
    "dc:creator": "Seq",
    "exif:ISOSpeedRatings": "Seq",
    "photoshop:SupplementalCategories": "Bag",
}


def as_xmp(iptc: bytes, exif: Tags, gps: Tags) -> tuple[dict[str, str], list[str]]:
    """Each property's markup, and the keywords. Where both have a property, IPTC's is taken."""
    datasets = _datasets(iptc)
    values = {name: datasets[number] for number, name in _IPTC.items() if datasets[number]}
    for name, value in (*_iptc_date(datasets), *_from_exif(exif), *_from_gps(gps)):
        if value:
            values.setdefault(name, [value])
    words = [*datasets[_KEYWORDS], *_text(exif, Base.XPKeywords).split(";")]
    return {name: _markup(name, each) for name, each in values.items()}, words


def _markup(name: str, values: list[str]) -> str:
    if name in _ARRAYS:
        return xmp.array(_ARRAYS[name], values)
    write: Callable[[str], str] = xmp.in_any_language if name in _IN_ANY_LANGUAGE else xmp.escaped
    return write(values[0])


def _datasets(block: bytes) -> defaultdict[int, list[str]]:
    """The texts of the block's second record, which is about the picture, by their numbers."""
    found, at = defaultdict(list), 0
    while len(head := block[at : at + 5]) == 5 and head[0] == 0x1C:
        at, length = at + 5, int.from_bytes(head[3:])
        if length & 0x8000:  # It is the length of the length.
            at, length = at + (length & 0x7FFF), int.from_bytes(block[at : at + (length & 0x7FFF)])
        if head[1] == 2 and (text := _decoded(block[at : at + length])):
            found[head[2]].append(text)
        at += length
    return found


def _iptc_date(datasets: defaultdict[int, list[str]]) -> Iterator[tuple[str, str]]:
    if day := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", "".join(datasets[_DATE][:1])):
        date = "-".join(day.groups()).removesuffix("-00").removesuffix("-00")  # if it is unknown
        time = re.fullmatch(
            r"(\d\d)(\d\d)(\d\d)(?:([+-]\d\d)(\d\d))?", "".join(datasets[_TIME][:1])
        )
        if time and date.count("-") == 2:
            date += f"T{time[1]}:{time[2]}:{time[3]}" + (f"{time[4]}:{time[5]}" if time[4] else "")
        yield "photoshop:DateCreated", date


def _from_exif(exif: Tags) -> Iterator[tuple[str, str]]:
    yield from ((name, _text(exif, tag)) for tag, name in _EXIF_TEXT.items())
    for name, tags in _EXIF_DATES.items():
        moment, fraction, zone = (_text(exif, tag) for tag in tags)
        if found := re.match(r"([1-9]\d{3})\D(\d\d)\D(\d\d)\D(\d\d:\d\d:\d\d)", moment):
            moment = "{}-{}-{}T{}".format(*found.groups()) + f".{fraction}" * fraction.isdigit()
            yield name, moment + zone * bool(re.fullmatch(r"[+-]\d\d:\d\d", zone))


def _from_gps(gps: Tags) -> Iterator[tuple[str, str]]:
    for tag, side in (GPS.GPSLatitude, GPS.GPSLatitudeRef), (GPS.GPSLongitude, GPS.GPSLongitudeRef):
        with suppress(ArithmeticError, LookupError, TypeError, ValueError):  # It had no fix.
            minutes = sum(float(part) * 60 ** (1 - at) for at, part in enumerate(gps[tag]))
            degrees, minutes = divmod(round(minutes, 8), 60)
            yield f"exif:{tag.name}", f"{int(degrees)},{minutes:.8f}{_text(gps, side)[0]}"
    yield from ((f"exif:{tag.name}", _text(gps, tag)) for tag in _GPS_TEXT)
    if _text(gps, GPS.GPSAltitude):
        yield "exif:GPSAltitudeRef", "1" if gps.get(GPS.GPSAltitudeRef) in (1, b"\x01") else "0"
    with suppress(ArithmeticError, LookupError, TypeError, ValueError):
        day = _text(gps, GPS.GPSDateStamp).replace(":", "-")
        time = ":".join(f"{int(float(part)):02}" for part in gps[GPS.GPSTimeStamp])
        yield "exif:GPSTimeStamp", day and f"{day}T{time}Z"


def _text(tags: Tags, tag: int) -> str:
    match value := tags.get(tag):
        case bytes() if Base.XPTitle <= tag <= Base.XPSubject:
            return value.decode("utf-16-le", "replace").strip("\0 ")
        case bytes() if tag == Base.UserComment and value.startswith(b"UNICODE"):
            return _utf_16(value[8:])
        case bytes():
            return _decoded(value[8:] if tag == Base.UserComment else value)
        case str():
            return _decoded(value.encode("latin-1"))  # which is how Pillow has read it
        case tuple():
            return _text({tag: value[0]}, tag) if value else ""
        case int():
            return str(value)
    if not getattr(value, "denominator", 0):
        return ""
    ratio = Fraction(value.numerator, value.denominator)  # type: ignore[union-attr]
    return f"{ratio.numerator}/{ratio.denominator}"


def _utf_16(text: bytes) -> str:
    """Programs disagree on its byte order. The upper halves of a script's letters vary least."""
    is_big = text[:2] == b"\xfe\xff" or len({*text[::2]}) < len({*text[1::2]})
    return text.decode("utf-16-be" if is_big else "utf-16-le", "replace").strip("\0 \ufeff")


def _decoded(text: bytes) -> str:
    """As the Metadata Working Group lays down: UTF-8 if it is valid, and else Windows' Western."""
    text = text.replace(b"\0", b" ").strip()
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("cp1252", "replace")
