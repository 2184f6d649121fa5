"""Settings for Unfold. This module is read with the settings, so it imports no models."""

_TEAL = [
    "#f0fdfa",
    "#ccfbf1",
    "#99f6e4",
    "#5eead4",
    "#2dd4bf",
    "#14b8a6",
    "#0f766e",
    "#115e59",
    "#134e4a",
    "#113f3c",
]

UNFOLD = {
    "SITE_TITLE": "Visto",
    "SITE_HEADER": "Visto",
    "SITE_URL": None,
    "SHOW_HISTORY": False,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": "/static/visto/icon.svg"}],
    "STYLES": ["/static/visto/visto.css"],
    "SCRIPTS": ["/static/visto/zone.js"],
    "COLORS": {
        "primary": {
            **dict(zip(["50", *map(str, range(100, 1000, 100))], _TEAL, strict=True)),
            "950": "#042f2e",
        }
    },
}
