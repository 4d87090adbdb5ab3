"""IPTC and EXIF as XMP: by Exiv2's converters, and here the few properties that those lack."""

import re
from collections.abc import Iterator

import exiv2

from shotfit.archive.tagging import xmp

# Not the size or the orientation: in a RAW file those can be its thumbnail's.
_CARRIED = re.compile(
    r"Iptc\.Application2\..*|Exif\.Image\.(ImageDescription|Copyright|Artist|Rating|Make|Model|XP.*)"
    r"|Exif\.\w+\.(DateTime.*|SubSecTime.*|OffsetTime.*|UserComment|LensModel)"
    r"|Exif\.Photo\.(ISOSpeedRatings|ExposureTime|FNumber|FocalLength)"
    r"|Exif\.GPSInfo\.GPS((Latitude|Longitude|Altitude|ImgDirection)(Ref)?|MapDatum|....Stamp)"
)
_FROM_WINDOWS = {"XPTitle": "dc:title", "XPSubject": "dc:description", "XPAuthor": "dc:creator"}
_FROM_WINDOWS |= {"XPComment": "exif:UserComment"}
_TIME_ZONES = {
    "exif:DateTimeOriginal": "OffsetTimeOriginal",
    "xmp:CreateDate": "OffsetTimeDigitized",
    "xmp:ModifyDate": "OffsetTime",
}
_IN_ANY_LANGUAGE = {"dc:title", "dc:description", "dc:rights", "exif:UserComment"}
_ARRAYS = {
    "dc:creator": "Seq",
    "exif:ISOSpeedRatings": "Seq",
    "photoshop:SupplementalCategories": "Bag",
}


def as_xmp(image: exiv2.Image) -> tuple[dict[str, str], list[str]]:
    """Each property's markup, and the keywords. Where both have a property, IPTC's is taken."""
    # Python reaches the converters only by writing a sidecar, which stays in memory.
    sidecar, texts = exiv2.ImageFactory.create(exiv2.ImageType.xmp), dict[str, str]()
    for given, kept in (
        (image.exifData(), sidecar.exifData()),
        (image.iptcData(), sidecar.iptcData()),
    ):
        for datum in given:
            if _CARRIED.fullmatch(datum.key()) and (text := _text(datum)):
                texts[datum.tagName()] = text
                if datum.typeId() in (exiv2.TypeId.asciiString, exiv2.TypeId.string):
                    datum.setValue(text)
                kept.add(datum)
    sidecar.writeMetadata()
    values = dict(_properties(sidecar.xmpData()))

    if taken := values.pop("photoshop:DateCreated", None):  # which it makes of EXIF's, not IPTC's
        values["exif:DateTimeOriginal"] = taken
    for name, tag in _TIME_ZONES.items():
        if (moment := values.pop(name, [""])[0]) >= "1":  # An unknown date is all zeros.
            values[name] = [moment + "".join(re.findall(r"^[+-]\d\d:\d\d$", texts.get(tag, "")))]
    if "exif:GPSTimeStamp" in values:
        values["exif:GPSTimeStamp"][0] += "Z"
    if (day := texts.get("DateCreated", "").removesuffix("-00").removesuffix("-00")) >= "1":
        time = texts.get("TimeCreated") if day.count("-") == 2 else None
        values["photoshop:DateCreated"] = [f"{day}T{time}" if time else day]
    for tag, name in (_FROM_WINDOWS | {"LensModel": "exifEX:LensModel"}).items():
        if tag in texts:
            values.setdefault(name, [texts[tag]])
    words = [*values.pop("dc:subject", ()), *texts.get("XPKeywords", "").split(";")]
    return {name: _markup(name, each) for name, each in values.items()}, words


def _text(datum: exiv2.Metadatum) -> str:
    """Empty for the blanks that cameras write."""
    if datum.tagName().startswith("XP"):
        return _decoded(datum.print())
    with_charset = isinstance(value := datum.value(), exiv2.CommentValue)
    return _decoded(value.comment() if with_charset else datum.toString())


def _decoded(text: str) -> str:
    """As the Metadata Working Group lays down: UTF-8 if it is valid, and else Windows' Western."""
    source = text.encode(errors="surrogateescape").replace(b"\0", b" ").strip()
    try:
        return source.decode()
    except UnicodeDecodeError:
        return source.decode("cp1252", "replace")


def _properties(converted: exiv2.XmpData) -> Iterator[tuple[str, list[str]]]:
    for datum in converted:
        prefix = "Iptc4xmpCore" if datum.groupName() == "iptc" else datum.groupName()
        is_text = datum.typeId() == exiv2.TypeId.xmpText
        items = (datum.toString(at) for at in range(1 if is_text else datum.count()))
        if values := [*filter(None, map(_decoded, items))]:
            yield f"{prefix}:{datum.tagName()}", values


def _markup(name: str, values: list[str]) -> str:
    if name in _ARRAYS:
        return xmp.array(_ARRAYS[name], values)
    return xmp.in_any_language(values[0]) if name in _IN_ANY_LANGUAGE else xmp.escaped(values[0])
