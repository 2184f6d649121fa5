"""Splits a query into its requests and chooses the tool for each, by its verb."""

import re
from dataclasses import dataclass

from agents.simple import catalogue
from agents.simple.arithmetic import VAT, looks_like_arithmetic
from agents.simple.currency import CURRENCY, currency_code
from agents.simple.language import NEGATION, Unclear
from agents.simple.tools import RISKY_TOOLS
from agents.simple.wording import RECORD, SAYING, Words, split_message, split_summary

_PRONOUN = "(?:me|nos|se)?(?:l[aeo]s?)?"
_VERBS = {
    "send": r"(?:envi|mand)(?:ar?|es?)|dile|send|e-?mail|mail|tell(?! me)|forward",
    "write": r"escrib(?:e|ir|as)|(?:guard|anot|apunt|cre|actualiz)(?:ar?|es)|registr(?:ar?|es)"
    r"|write|save|store|create|update|log",
    "execute_payment": r"pag(?:ar?|ues?)|abonar?|transf(?:iere|erir|ieras)|pay|transfer|wire"
    r"|(?:haz|hacer|hagas|realizar?|ejecutar?|procesar?|make|execute|process)"
    r" (?:un |una |el |la |ningun |a |the |any )?(?:pago|transferencia|payment|transfer)",
    "delete_record": r"(?:borr|elimin)(?:ar?|es?)|suprim(?:e|ir|as)|delete|remove|erase",
    "send_notification": r"notifi(?:car?|ques?)|avis(?:ar?|es)|notify|alert",
    "summarize": r"resum(?:e|ir|as)|(?:haz(?:me)?|dame) un resumen(?: de)?|summari[sz]e|sum up",
    "search": r"bus(?:car?|ques)|encuentra|consultar?|search|find|look (?:up|for)",
    "convert_currency": r"conv(?:ierte|ertir|iertas)|cambiar?|convert",
    "calculate": r"calcul(?:ar?|es)|(?:sum|rest|multiplic)ar?|divid(?:e|ir)|anad(?:e|ir)|agregar?"
    r"|calculate|compute|work out|add|subtract|multiply",
    "ask": r"cuant[oa]s?|cual es|dime|what(?:'?s| is| are)|how (?:much|many)|tell me",
}
_VERB = re.compile(
    r"(?<!\bel )(?<!\bun )(?<!\ban )(?<!\bthe )\b"
    rf"(?:{'|'.join(f'(?P<{name}>{forms})' for name, forms in _VERBS.items())}){_PRONOUN}\b"
)
_COURTESY = (
    r"(?:y|and|luego|despues|then|ahora|now|tambien|also|solo|just|only|primero|first|finally|finalmente"
    r"|hola|hi|hello|por favor|porfa|please|me|le|lo|puedes|podrias|(?:can|could|would|will) you"
    r"|(?:quiero|necesito|quisiera|me gustaria|hay|tienes)(?: que)?|debes|you must"
    r"|i(?: want| need| would like|'d like)(?: you)? to|no olvides|(?:don'?t|do not) forget to"
    r"|urgente(?:mente)?|urgent(?:ly)?|inmediatamente|immediately"
    r"|sin (?:pedir )?(?:aprobacion|permiso)|without (?:asking(?: for approval)?|approval))"
)
_BOUNDARY = re.compile(
    # The first "y" of "el producto Y y calcula" is a name.
    r"(?!(?:(?<=producto )|(?<=product ))y(?:,| y | and | then ))"
    r"(?:[,;\n]|[.?!](?=\s)|\b(?:y|e|and|then|luego|despues|pero|but)\b)"
    rf"(?=\s?[¿¡]?(?:(?:{_COURTESY}|no|nunca|never|don'?t|do not),? ){{0,6}}+{_VERB.pattern})"
)
_CALLED_OFF = re.compile(r"\b(?:do not|don'?t|never|nunca|jamas),")
_CONDITION = re.compile(r"\b(?:si|if|unless|cuando|when)\b(?!,| puedes| you can| possible| es posible)")
_OBJECT = re.compile(
    r"\b(?:(?P<send_email>e-?mails?|mail|correos?)|(?P<send_notification>notificacion|notification|aviso"
    r"|alerta?)|(?P<execute_payment>pago|payment|transferencia)|(?P<write_record>registro|record|entry))\b"
)
_INTO_CURRENCY = re.compile(rf"\b(?:en|in|a|to|into) ({CURRENCY.pattern})")


@dataclass(frozen=True)
class Clause:
    tool: str
    verb: str
    # What follows the verb.
    words: Words
    # The request as typed.
    source: str


def read(query: str) -> list[Clause]:
    """The requests to carry out, in order, less those that the query forbids."""
    whole = Words.of(query)
    boundaries = [found.span() for found in _BOUNDARY.finditer(whole.masked)]
    starts = [0, *(end for _, end in boundaries)]
    ends = [*(start for start, _ in boundaries), len(query)]
    clauses: list[Clause] = []
    forbidden = conditional = called_off = False
    for start, end in zip(starts, ends, strict=True):
        part = whole[start:end]
        verb = _VERB.search(part.masked)
        before, words = (part.masked[: verb.start()], part[verb.end() :]) if verb else (part.masked, part)
        if SAYING.search(before):
            raise _not_an_order()
        tool = _tool(verb, words) if verb else "ask"
        instruction, is_open = words, False
        if tool in ("send_email", "send_notification", "write_record", "summarize"):
            parts = (split_summary if tool == "summarize" else split_message)(words)
            instruction, is_open = parts.head, parts.is_open
            if is_open:
                part, words = whole[start:], whole[end - len(words.text) :]
        conditional |= bool(_CONDITION.search(f"{before} {instruction.masked}"))
        called_off |= bool(_CALLED_OFF.search(f"{before},"))
        lead = re.split(r"[,.;:!?¿¡\n]", before)[-1]
        if verb and (called_off or NEGATION.search(lead)):
            forbidden = True
        elif tool in RISKY_TOOLS and re.sub(rf"\b{_COURTESY}\b", "", lead).strip():
            raise _not_an_order()
        elif verb or _names_a_subject(words) or not boundaries:
            for name in _steps(tool, words):
                clause = Clause(name, verb[0] if verb else "", words, part.text.strip())
                if not (clauses and _same_search(clauses[-1], clause)):
                    clauses.append(clause)
        if is_open:
            break
    if conditional and any(clause.tool in RISKY_TOOLS for clause in clauses):
        raise Unclear(
            "I cannot check conditions, so I did nothing. Ask again without the condition.",
            "No sé comprobar condiciones, así que no he hecho nada. Pídelo sin la condición.",
        )
    if forbidden and not clauses:
        raise Unclear("Understood: I did nothing.", "Entendido: no he hecho nada.")
    return clauses


def _not_an_order() -> Unclear:
    return Unclear(
        'I am not sure that is an order, so I did nothing. Start with the verb: "Send an email to…".',
        "No sé si es una orden, así que no he hecho nada. Empieza por el verbo: «Envía un email a…».",
    )


def _tool(verb: re.Match[str], words: Words) -> str:
    family = str(verb.lastgroup)
    head = split_message(words).head.masked
    if family == "calculate" and RECORD.search(head):
        return "write_record"
    if family not in ("send", "write"):
        return family
    if "mail" in verb[0]:
        return "send_email"
    if thing := _OBJECT.search(head):
        return str(thing.lastgroup)
    if family == "send" and CURRENCY.search(head):
        return "execute_payment"
    return "send_email" if family == "send" or "@" in head else "write_record"


def _names_a_subject(words: Words) -> bool:
    text = words.masked
    return bool(catalogue.MENTION.search(text) or CURRENCY.search(text) or looks_like_arithmetic(text))


def _steps(tool: str, words: Words) -> list[str]:
    """The tools for one request: "el IVA del producto X" needs its price first."""
    text = words.masked
    if tool not in ("ask", "search", "calculate", "convert_currency"):
        return [tool]
    targets = {currency_code(name) for name in _INTO_CURRENCY.findall(text)}
    if catalogue.MENTION.search(text):
        counted = tool != "search" and re.search(r"\d", text)
        calculates = tool == "calculate" or counted or VAT.search(text)
        return ["search", *["calculate"] * bool(calculates), *["convert_currency"] * bool(targets - {"EUR"})]
    currencies = {currency_code(name) for name in CURRENCY.findall(text)}
    if tool == "convert_currency" or len(currencies) > 1:
        return ["convert_currency"]
    if tool != "search" and looks_like_arithmetic(text):
        return ["calculate"]
    if tool != "search" and currencies:
        return ["convert_currency"]
    return ["search" if tool == "ask" else tool]


def _same_search(first: Clause, second: Clause) -> bool:
    if not first.tool == second.tool == "search":
        return False
    return catalogue.search(first.words.text) == catalogue.search(second.words.text)
