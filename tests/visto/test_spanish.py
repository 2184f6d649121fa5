import gettext
import shutil
import subprocess
from pathlib import Path

import pytest
from django.core.management import call_command

CATALOGUE = Path("visto/locale/es/LC_MESSAGES")


def read(path):
    with path.open("rb") as file:
        return {key: text for key, text in gettext.GNUTranslations(file)._catalog.items() if key}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("xgettext"), reason="gettext is not installed")
def test_every_text_has_its_spanish_and_the_compiled_catalogue_is_current(tmp_path, monkeypatch, settings):
    root = settings.PACKAGE_DIR.parent
    for folder in ("visto", "approvals", "agents", "policies", "audit", "visto_core", "templates"):
        shutil.copytree(root / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(tmp_path)
    settings.LOCALE_PATHS = [tmp_path / "visto/locale"]
    call_command("makemessages", locale=["es"], verbosity=0)

    for state in ("--untranslated", "--only-fuzzy"):
        assert (
            subprocess.check_output(["msgattrib", state, "--no-obsolete", CATALOGUE / "django.po"], text=True)
            == ""
        )
    subprocess.run(["msgfmt", "--check-format", "-o", "fresh.mo", CATALOGUE / "django.po"], check=True)
    assert read(root / CATALOGUE / "django.mo") == read(Path("fresh.mo"))
