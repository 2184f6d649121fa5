"""A small catalogue of made-up products, and a keyword search of it. Prices are before VAT."""

import re
from dataclasses import dataclass

from agents.simple.language import fold


@dataclass(frozen=True)
class Product:
    name: str
    price: str
    keywords: str


PRODUCTS = (
    Product("Producto X", "100.00", "product_x"),
    Product("Producto Y", "250.00", "product_y"),
    Product("Producto Z", "39.90", "product_z"),
    Product("Portátil Atlas", "899.00", "portatil ordenador laptop computer atlas"),
    Product("Monitor Faro", "219.00", "monitor pantalla screen display faro"),
    Product("Teclado inalámbrico", "49.50", "teclado keyboard inalambrico wireless"),
    Product("Ratón inalámbrico", "24.95", "raton mouse inalambrico wireless"),
    Product("Auriculares Eco", "79.00", "auricular casco headphone headset eco"),
    Product("Impresora láser", "159.00", "impresora printer laser"),
    Product("Silla de oficina", "185.00", "silla chair oficina office"),
    Product("Mesa de oficina", "320.00", "mesa escritorio desk table oficina office"),
)

_LETTERED = r"\bproducto? ([a-z])\b"
_KEYWORDS = "|".join(sorted({word for product in PRODUCTS for word in product.keywords.split()}))
MENTION = re.compile(rf"{_LETTERED}|\b({_KEYWORDS})(?:e?s)?\b")
_EVERYTHING = re.compile(r"\b(?:producto?s|catalog(?:o|ue)?)\b")


def search(query: str) -> list[dict[str, str]]:
    """The products that share the most words with the query."""
    folded = fold(query)
    words = {keyword or f"product_{letter}" for letter, keyword in MENTION.findall(folded)}
    scores = {product: len(words.intersection(product.keywords.split())) for product in PRODUCTS}
    best = max(scores.values())
    if best == 0 and (words or not _EVERYTHING.search(folded)):
        return []
    return [
        {"name": product.name, "price": product.price, "currency": "EUR"}
        for product, score in scores.items()
        if score == best
    ]
