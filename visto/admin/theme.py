UNFOLD = {"SITE_TITLE": "Visto", "SITE_HEADER": "Visto"}
