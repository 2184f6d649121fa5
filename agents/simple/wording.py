"""Where a request's free text begins: a message's body, a record's content or a text to summarize."""

import re
from dataclasses import dataclass

from agents.simple.language import ADDRESS, fold

_QUOTED = re.compile(r"\"[^\"]*\"|«[^«»]*»|“[^“”]*”|(?<!\w)'[^']*'(?!\w)")

SAYING = re.compile(
    r"\b(?:diciendo(?:les?)?|que diga|para decir(?:les?)?|(?:avisando|informando|indicando)(?:les?)?(?: de)?"
    r"|saying|that says|to say|telling (?:him|her|them)"
    r"|(?:con|y) (?:el )?(?:texto|mensaje|cuerpo|contenido)"
    r"|(?:with|and) (?:the )?(?:text|message|body|content)"
    r")\b(?: (?:que|that)\b)?:?|\b(?:cuerpo|body):"
)
SUBJECT = re.compile(r"\b(?:(?:con|with) (?:el |the )?)?(?:asunto|subject)\b:?")
_MARKER = re.compile(
    rf"{SAYING.pattern}|{SUBJECT.pattern}|:(?!\d)|\b(?:(?:de )?que|that|sobre|about)\b|(?=\")"
)
_ADDRESSES = re.compile(r"@++(?:[,;]? ?(?:(?:y|e|and|o|or) )?(?:a |to )?@++)*+")
_LEAD_IN = re.compile(
    r"(?: (?:me|de|del|of|el|este|esto|lo|the|this|siguiente|following|texto|text|brevemente|briefly)\b){0,5}"
    r"(?: (?:en|in) \w{1,9} (?:frases?|lineas?|sentences?|lines?))? ?[:\n]"
)
RECORD = re.compile(
    r"\b(?:registro|record|entrada|entry|fila|row)\b"
    r"(?: (?:con|with|el|the|del|de|of|id|numero|number|cliente|customer|usuario|user)\b){0,4}"
    r" ?#?(?P<id>(?<!\w)(?=[\w-]{0,63}\d)[\w-]{1,64}+(?![\w/]|[.,]\d))"
    r"|\b(?:registro|record|entrada|entry|fila|row)\b"
)
# Words that only point at an earlier result.
_POINTERS = re.compile(
    r"\b(?:con|with|el|la|lo|los|the|it|them|eso|esto|this|este|resultados?|results?|precio|price|total"
    r"|resumen|summary|texto|text|por favor|please|ahora|now|gracias|thanks)\b"
)


@dataclass(frozen=True)
class Words:
    """A stretch of the query, as typed and masked: folded, with quotations and addresses blanked out."""

    text: str
    masked: str

    @classmethod
    def of(cls, text: str) -> "Words":
        masked = _QUOTED.sub(lambda found: '"' * len(found[0]), fold(text))
        return cls(text, ADDRESS.sub(lambda found: "@" * len(found[0]), masked))

    def __getitem__(self, span: slice) -> "Words":
        return Words(self.text[span], self.masked[span])

    @property
    def content(self) -> str:
        """The text, less the quotation marks if it is all one quotation."""
        if found := re.fullmatch(r'[\s:,]*+("{2,}+)[\s.,]*', self.masked):
            return self.text[found.start(1) + 1 : found.end(1) - 1]
        return self.text.lstrip(" \n:,").rstrip()

    @property
    def says_nothing(self) -> bool:
        """True of "con el resultado", and of nothing at all."""
        return not re.search(r'[\w"@]', _POINTERS.sub("", self.masked))


@dataclass(frozen=True)
class Parts:
    head: Words
    marker: str
    body: Words

    @property
    def is_open(self) -> bool:
        """Whether the body is unquoted text, which runs to the end of the query."""
        if '"' in self.body.masked:
            return bool(re.search(r"\w", _POINTERS.sub("", _MARKER.sub("", self.body.masked))))
        return bool(self.marker) or not self.body.says_nothing


def split_message(words: Words) -> Parts:
    """Who or what a request is addressed to, and what it should say."""
    marker = _MARKER.search(words.masked)
    anchor = _ADDRESSES.search(words.masked) or RECORD.search(words.masked)
    end = anchor.end() if anchor else len(words.text)
    # In "a ana@example.com hola que tal" the body has begun before the "que".
    if marker and (marker[0] not in ("que", "that") or words[end : marker.start()].says_nothing):
        return Parts(words[: marker.start()], marker[0], words[marker.end() :])
    return Parts(words[:end], "", words[end:])


def split_summary(words: Words) -> Parts:
    lead_in = _LEAD_IN.match(words.masked)
    end = lead_in.end() if lead_in else 0
    return Parts(words[:end], words.masked[:end], words[end:])
