from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from policies import versions
from policies.models import Policy
from policies.syntax import InvalidFile
from visto.admin.routes import FORM, page, posted, show


class SourceForm(forms.Form):
    source = forms.CharField(
        label=_("Policy"), strip=False, widget=forms.Textarea({"rows": 24, "class": "mono"})
    )


@page("policies/", "policies.view_policy")
def policies(request: HttpRequest) -> HttpResponse:
    return show(request, "policies", _("Policies"), policies=Policy.objects.select_related("current"))


@page("policies/<int:id>/", "policies.view_policy")
def policy(request: HttpRequest, id: int) -> HttpResponse:
    found = Policy.objects.get(pk=id)
    return show(request, "policy", found.name, policy=found)


@page("policies/edit/", "policies.change_policy", FORM)
def edit_policy(request: HttpRequest) -> HttpResponse:
    current = Policy.objects.filter(name=request.GET.get("name", "")).values_list(
        "current__source", flat=True
    )
    form = SourceForm(posted(request), initial={"source": current.first()})
    if form.is_valid():
        try:
            return redirect(
                "admin:policy", versions.apply(form.cleaned_data["source"], by=request.user)[0].policy_id
            )
        except InvalidFile as error:
            form.add_error("source", [str(problem) for problem in error.problems])
    return show(request, "form", _("Edit a policy"), form=form)
