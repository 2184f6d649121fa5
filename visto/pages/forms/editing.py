"""The one way that a page adds or changes a stored row."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from django import forms
from django.core import signing
from django.core.exceptions import BadRequest, ValidationError
from django.db import transaction
from django.http import HttpRequest
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from visto.accounts.access import actor
from visto.pages import diffs
from visto.pages.forms import conflicts
from visto_core.actors import Actor
from visto_core.teams.models import Team

# A change would void what was made with it.
_SALT = "visto.admin.forms.editing"


class RowForm(forms.ModelForm):
    def __init__(self, *args: Any, reader: Actor, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "team" in self.fields:
            offer_teams(self, reader, is_new=not self.instance.pk)

    def fingerprints(self) -> dict[str, str]:
        """Fingerprint the value of each field that is shown empty, and kept if left so."""
        return {}


def offer_teams(form: forms.BaseForm, reader: Actor, *, is_new: bool) -> None:
    """Offer a choice of team, once teams exist."""
    choice: Any = form.fields["team"]
    choice.queryset = teams = Team.objects.visible_to(reader)
    if not teams:
        del form.fields["team"]
    elif reader.all_teams:
        choice.empty_label = _("None: everybody sees it")
    else:
        choice.empty_label, choice.required, choice.disabled = None, True, not is_new


@dataclass
class Editing:
    form: RowForm
    # The values that the form began with, signed.
    seen: str
    is_saved: bool = False
    # Of a conflict: each field's label with its difference, and what consent to replace it looks like.
    changes: list[tuple[str, list[tuple[str, str]]]] = field(default_factory=list)
    consent: str = ""


def edit(
    request: HttpRequest, kind: type[RowForm], row: Any, store: Callable[[Any], object], **more: Any
) -> Editing:
    """Give `store` the form if it is valid and not stale. What the service refuses is shown on the form."""
    more["reader"] = actor(request)
    if row.pk:
        row.require_managed_by(actor(request))
    if request.method != "POST":
        form = kind(instance=row, **more)
        return Editing(form, _sign(_values(form) | form.fingerprints()))
    with transaction.atomic():
        locked = type(row).objects.visible_to(actor(request)).select_for_update(no_key=True)
        is_stored = row.pk is not None and locked.filter(pk=row.pk).exists()
        if is_stored:
            row.refresh_from_db()
        fresh, form = kind(instance=row, **more), kind(request.POST, instance=row, **more)
        hidden = fresh.fingerprints()
        stored, typed = _values(fresh) | hidden, _values(form)
        began = _began(request) or stored
        typed |= {name: typed[name] or began.get(name) for name in hidden}
        if not (stale := is_stored and conflicts.find(request, began=began, stored=stored, typed=typed)):
            is_saved = saved(form, lambda: store(form))
            return Editing(_asking_again(form), _sign(began), is_saved=is_saved)
    data = request.POST.copy()
    for name in stale.merged.keys() - hidden.keys():
        value = stale.merged[name]
        if isinstance(value, list):
            data.setlist(name, value)
        elif value is False:
            data.setlist(name, [])
        else:
            data.setlist(name, [str(value)])
    changes = [
        (capfirst(str(fresh[name].label)), diffs.lines(*(_worded(fresh.fields[name], each) for each in pair)))
        for name, pair in stale.theirs.items()
    ]
    seen = _sign(began if stale.consent else stored)
    return Editing(
        _asking_again(kind(data, instance=row, **more)), seen, changes=changes, consent=stale.consent
    )


def saved(form: forms.BaseForm, store: Callable[[], object]) -> bool:
    """Call `store` if the form is valid. What the service refuses is shown on the form."""
    if not form.is_valid():
        return False
    try:
        store()
    except ValidationError as error:
        form.add_error(None, error)
    return not form.errors


def _asking_again(form: RowForm) -> RowForm:
    """Ask again for any secret that was typed.

    A password is never sent back, and an empty field would mean "keep the old one".
    """
    for each in form:
        if isinstance(each.field.widget, forms.PasswordInput) and each.data:
            each.field.required, each.help_text = True, _("Type the password again.")
    return form


def _values(form: RowForm) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for each in form:
        if isinstance(each.field, forms.BooleanField):
            found[each.name] = bool(each.value())
        elif isinstance(each.field, forms.MultipleChoiceField):
            found[each.name] = sorted(each.value() or [])
        else:
            found[each.name] = "" if each.value() is None else str(each.value()).replace("\r\n", "\n")
    return found


def _worded(of: forms.Field, value: Any) -> str:
    if isinstance(value, bool):
        return _("Yes") if value else _("No")
    labels = {str(key): str(label) for key, label in getattr(of, "choices", ())}
    return "\n".join(labels.get(each, str(each)) for each in (value if isinstance(value, list) else [value]))


def _sign(values: conflicts.Values) -> str:
    return signing.dumps(values, salt=_SALT, compress=True)


def _began(request: HttpRequest) -> conflicts.Values | None:
    seen = request.POST.get("seen")
    if not seen:
        return None
    try:
        return signing.loads(seen, salt=_SALT)
    except signing.BadSignature:
        raise BadRequest from None
