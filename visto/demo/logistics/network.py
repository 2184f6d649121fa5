"""The cities served, with illustrative road distances and prices."""

from dataclasses import dataclass

from agents.simple.language import fold

CITIES = {
    "MAD": "Madrid",
    "BCN": "Barcelona",
    "VLC": "Valencia",
    "SEV": "Sevilla",
    "ZAZ": "Zaragoza",
    "AGP": "Málaga",
    "BIO": "Bilbao",
    "LCG": "A Coruña",
}
CITY_NAMES = {fold(name): code for code, name in CITIES.items()} | {
    "seville": "SEV",
    "saragossa": "ZAZ",
    "la coruna": "LCG",
    "coruna": "LCG",
}
_KM = {
    "MAD": {"BCN": 620, "VLC": 355, "SEV": 530, "ZAZ": 315, "AGP": 530, "BIO": 400, "LCG": 590},
    "BCN": {"VLC": 350, "SEV": 995, "ZAZ": 310, "AGP": 970, "BIO": 610, "LCG": 1090},
    "VLC": {"SEV": 655, "ZAZ": 310, "AGP": 620, "BIO": 610, "LCG": 950},
    "SEV": {"ZAZ": 840, "AGP": 205, "BIO": 860, "LCG": 920},
    "ZAZ": {"AGP": 835, "BIO": 300, "LCG": 780},
    "AGP": {"BIO": 920, "LCG": 1120},
    "BIO": {"LCG": 545},
}
# Euros to call a vehicle out, and cents for each kilometre.
TARIFFS = {"furgoneta": (40, 55), "camion": (90, 110), "trailer": (150, 145)}


@dataclass(frozen=True)
class Route:
    origin: str
    destination: str
    km: int

    @property
    def id(self) -> str:
        return f"{self.origin}-{self.destination}"

    def price(self, vehicle: str) -> float:
        call_out, cents_per_km = TARIFFS[vehicle]
        return (call_out * 100 + cents_per_km * self.km) / 100


ROUTES = {
    route.id: route
    for one, others in _KM.items()
    for other, km in others.items()
    for route in (Route(one, other, km), Route(other, one, km))
}
