from pathlib import Path

import pytest

from policies import files

EXAMPLE = Path(__file__).parents[2] / "examples/reparto.yaml"


@pytest.mark.slow
def test_an_export_is_utf8_in_an_ascii_locale(installation):
    installation.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    installation.cli("policy", "apply", EXAMPLE)
    exported = installation.cli("policy", "export", "reparto")
    assert "€" in exported
    assert files.to_document(files.parse(exported)) == files.to_document(files.load(EXAMPLE))
