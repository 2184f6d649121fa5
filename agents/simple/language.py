"""Spanish and English as people type them: in any case, with or without accents."""

import re
import unicodedata

MAX_QUERY = 10_000
ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,6}")
NEGATION = re.compile(r"\b(?:no|ni|nunca|jamas|evita|not|don'?t|never|avoid)\b(?! (?:olvides|forget))")

_SPANISH = re.compile(
    r"[¿¡]|\b(?:el|la|los|las|un|una|del?|al|en|que|por|para|con|es|son|mas|menos|entre|hola|hoy|iva|dime"
    r"|cuant[oa]s?|cual|precio|productos?|dolares|registro|resume(?:me|lo)?|calcular?|buscar?|convierte"
    r"|envi[ae][rs]?|mandar?|pagar?|borrar?|eliminar?|escribe|guarda|notifica|avisa|suma|resta|multiplica"
    r"|reservar?|cancelar?|anula|necesito|quiero|puedes)\b"
)
_ENGLISH = re.compile(
    r"\b(?:the|an|to|of|in|is|for|from|and|what|how|please|calculate|search|find|convert|summari[sz]e|send"
    r"|pay|delete|remove|write|save|notify|tell|book|cancel|price|make|don|do|can)\b"
)


class Unclear(Exception):
    """The query lacks something that only its author can supply. Holds the question in both languages."""

    def __init__(self, english: str, spanish: str) -> None:
        super().__init__(english, spanish)

    def question(self, spanish: bool) -> str:
        return str(self.args[spanish])


def tidy(query: str) -> str:
    """Single spaces and composed accents. Raises Unclear for a query too long to read."""
    if len(query) > MAX_QUERY:
        raise Unclear(
            f"That is too long: I read up to {MAX_QUERY} characters.",
            f"Es demasiado largo: leo hasta {MAX_QUERY} caracteres.",
        )
    lines = (" ".join(line.split()) for line in unicodedata.normalize("NFC", query).splitlines())
    return "\n".join(lines).strip()


def fold(text: str) -> str:
    """Lower case without accents, one character for each, so that positions carry over to `text`."""
    return "".join(unicodedata.normalize("NFD", char.lower())[0] for char in text).replace("’", "'")


def is_spanish(query: str) -> bool:
    """The first telling word decides, because a message's body may be in the other language."""
    opening = ADDRESS.sub(" ", fold(query[:300]))
    spanish, english = _SPANISH.search(opening), _ENGLISH.search(opening)
    return spanish is not None and (english is None or spanish.start() < english.start())
