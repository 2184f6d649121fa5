from typing import Any

from django import forms
from django.utils.translation import gettext as _

from visto_core import canonical


class JsonField(forms.CharField):
    """JSON of one kind, read on the server and as strictly as the API reads it."""

    def __init__(self, kind: type, *, rows: int = 3, placeholder: str = "", **kwargs: Any) -> None:
        widget = forms.Textarea(
            {"rows": rows, "class": "mono", "spellcheck": "false", "placeholder": placeholder}
        )
        super().__init__(widget=widget, **kwargs)
        self.kind = kind

    def clean(self, value: Any) -> Any:
        if not (text := super().clean(value)):
            return self.kind()
        try:
            found = canonical.loads(text)
        except ValueError as error:
            raise forms.ValidationError(_("This is not valid JSON: %(error)s") % {"error": error}) from None
        if not isinstance(found, self.kind):
            raise forms.ValidationError(
                _("Write it between %(marks)s.") % {"marks": "{ }" if self.kind is dict else "[ ]"}
            )
        return found
