"""Reads each tool's arguments from its request. What is missing is asked for, never made up."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from agents.planning import AgentStep, Proposal
from agents.simple import answers, arithmetic, catalogue
from agents.simple.clauses import Clause
from agents.simple.currency import CURRENCY, PER_EURO, Money, currency_code, take_money
from agents.simple.language import Unclear, fold, is_spanish
from agents.simple.tools import MAX_AMOUNT
from agents.simple.wording import RECORD, SAYING, SUBJECT, Words, split_message, split_summary

Arguments = dict[str, Any]

_ASKS_FOR_RATE = re.compile(rf"\b(?:cambio|rate|(?:un|una|el|one|an?) (?:{CURRENCY.pattern}))")
_END_OF_NAME = re.compile(
    r"[|,;:!?\n]|\.(?:\s|$)|\b(?:por|for|con|with|en concepto|sin|without|ahora|now|please|hoy|today"
    r"|diciendo|saying|inmediatamente|immediately"
    r"|(?:una?|an?) (?:notifica|aviso|alert|pago|payment)\w{0,5})\b"
)
_NOT_A_NAME = re.compile(r"(?:de|of|it|lo|una?|an?|(?:the )?(?:invoice|bill|notification))?")


class NothingEarlier(Unclear):
    """The request leans on a result that no step has given."""


@dataclass(frozen=True)
class Context:
    steps: Sequence[AgentStep]
    spanish: bool

    def figure(self) -> Money:
        """The last price or result."""
        figure = None
        for step in self.steps:
            match step.tool, step.result:
                case "search", [{"price": price, "currency": currency}]:
                    figure = Money(str(price), currency)
                case "search", _:
                    figure = None
                case "calculate", result:
                    figure = Money(str(result), figure.currency if figure else None)
                case "convert_currency", {"amount": amount, "currency": currency}:
                    figure = Money(str(amount), currency)
        if figure is None:
            raise NothingEarlier(
                "Which amount? Give me a number, or name one product.",
                "¿Sobre qué importe? Dame un número o el nombre de un solo producto.",
            )
        return figure

    def text_or_findings(self, body: Words, *, literal: bool) -> str:
        """The body or, where it is absent or only says "the result", what the earlier steps found."""
        if body.says_nothing and not (literal and body.content):
            return answers.findings(self.steps, self.spanish)
        return body.content


def propose(clause: Clause, context: Context) -> Proposal:
    reason = textwrap.shorten(clause.source, 200, placeholder="…")
    return Proposal(clause.tool, _READERS[clause.tool](clause, context), reason)


def _calculate(clause: Clause, context: Context) -> Arguments:
    expression = arithmetic.expression(
        clause.verb, fold(clause.words.text), lambda: context.figure().amount, spanish=context.spanish
    )
    return {"expression": expression}


def _search(clause: Clause, context: Context) -> Arguments:
    if query := clause.words.content.strip("¿?¡!. "):
        return {"query": query}
    raise Unclear("What should I look for?", "¿Qué quieres que busque?")


def _summarize(clause: Clause, context: Context) -> Arguments:
    if text := context.text_or_findings(split_summary(clause.words).body, literal=False):
        return {"text": text}
    raise NothingEarlier("Which text? Put it after a colon.", "¿Qué texto? Escríbelo tras dos puntos.")


def _convert(clause: Clause, context: Context) -> Arguments:
    sums, rest = take_money(clause.words.masked)
    named = list(dict.fromkeys(map(currency_code, CURRENCY.findall(rest))))
    unread = re.search(r"\d", rest) and not catalogue.MENTION.search(rest)
    if not sums and not unread:
        if len(named) == 1:
            sums = [context.figure()]
        elif _ASKS_FOR_RATE.search(rest):
            one = re.search(rf"\b(?:un|una|one|an) ({CURRENCY.pattern})", rest)
            sums = [Money("1", currency_code(one[1]) if one else named[0])] if named else []
    if len(sums) == 1 and sums[0].currency and not unread:
        targets = [code for code in named if code != sums[0].currency] or named
        if len(targets) == 1:
            return {"amount": _amount(sums[0]), "from_currency": sums[0].currency, "to_currency": targets[0]}
    known = ", ".join(PER_EURO)
    raise Unclear(
        f'Give me one amount and two currencies, as in "100 USD to EUR". I know {known}.',
        f"Dame un importe y dos monedas, como en «100 USD a EUR». Conozco {known}.",
    )


def _email(clause: Clause, context: Context) -> Arguments:
    parts = split_message(clause.words)
    head, body, subject = parts.head, parts.body, ""
    addresses = {head.text[slice(*found.span())] for found in re.finditer("@+", head.masked)}
    if len(addresses) != 1 or "@" not in min(addresses)[1:]:
        raise Unclear(
            "Who is the email for? Give me one address, before the message.",
            "¿Para quién es el email? Dame una sola dirección, antes del mensaje.",
        )
    if SUBJECT.fullmatch(parts.marker):
        saying = SAYING.search(body.masked) or re.search(r":(?!\d)", body.masked)
        start, end = saying.span() if saying else (len(body.text),) * 2
        subject, body = body[:start].content.rstrip(",. "), body[end:]
    text = context.text_or_findings(body, literal=bool(parts.marker))
    subject = textwrap.shorten(subject, 200) or textwrap.shorten(text, 60, placeholder="…")
    blank = "(sin asunto)" if context.spanish else "(no subject)"
    return {"to": addresses.pop(), "subject": subject or blank, "body": text}


def _payment(clause: Clause, context: Context) -> Arguments:
    sums, rest = take_money(clause.words.masked)
    cents = Decimal(sums[0].amount) * 100 if len(sums) == 1 else 0
    if not cents or cents != int(cents):
        raise Unclear(
            'How much should I pay? Give me one amount and its currency, as in "49.90 EUR".',
            "¿Cuánto hay que pagar? Dame un solo importe con su moneda, como «49,90 EUR».",
        )
    if to := _recipient(Words(clause.words.text, rest), is_spanish(clause.source)):
        return {"to": to, "amount": _amount(sums[0]), "currency": sums[0].currency}
    raise Unclear("Who should I pay?", "¿A quién hay que pagar?")


def _notification(clause: Clause, context: Context) -> Arguments:
    parts = split_message(clause.words)
    if to := _recipient(parts.head, is_spanish(clause.source)):
        return {"to": to, "message": context.text_or_findings(parts.body, literal=bool(parts.marker))}
    raise Unclear("Who should I notify?", "¿A quién hay que avisar?")


def _delete(clause: Clause, context: Context) -> Arguments:
    words = clause.words
    record = RECORD.search(words.masked)
    # Any other number may be a second record, or an exception.
    if record and record["id"] and not re.search(r"\d", RECORD.sub("", words.masked, count=1)):
        return {"record_id": words.text[slice(*record.span("id"))]}
    raise Unclear(
        'Which record? I delete one at a time, as in "delete record 42".',
        "¿Qué registro? Los borro de uno en uno, como en «borra el registro 42».",
    )


def _write(clause: Clause, context: Context) -> Arguments:
    parts = split_message(clause.words)
    content = context.text_or_findings(parts.body, literal=bool(parts.marker))
    if not content:
        raise NothingEarlier(
            'What should the record say? Try "write record 42: paid in full".',
            "¿Qué debe decir el registro? Prueba con «escribe el registro 42: pagado».",
        )
    record = RECORD.search(parts.head.masked)
    if record and record["id"]:
        return {"record_id": parts.head.text[slice(*record.span("id"))], "content": content}
    return {"content": content}


def _recipient(words: Words, spanish: bool) -> str:
    preposition = re.search(r"\b(?:al?|para) " if spanish else r"\bto ", words.masked)
    if preposition:
        words = words[preposition.end() :]
    elif spanish:
        return ""
    end = _END_OF_NAME.search(words.masked)
    name = words[: end.start() if end else None]
    return "" if _NOT_A_NAME.fullmatch(name.masked.strip()) else name.content


def _amount(money: Money) -> int | float:
    """As a JSON number, so that a policy's conditions can compare it."""
    amount = Decimal(money.amount)
    if not 0 <= amount <= MAX_AMOUNT:
        raise Unclear(
            f"I only handle amounts from 0 to {MAX_AMOUNT}.", f"Solo manejo importes de 0 a {MAX_AMOUNT}."
        )
    return int(amount) if amount == int(amount) else float(amount)


_READERS: dict[str, Callable[[Clause, Context], Arguments]] = {
    "calculate": _calculate,
    "search": _search,
    "summarize": _summarize,
    "convert_currency": _convert,
    "send_email": _email,
    "execute_payment": _payment,
    "send_notification": _notification,
    "delete_record": _delete,
    "write_record": _write,
}
