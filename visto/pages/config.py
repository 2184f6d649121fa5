from django.contrib.admin.apps import AdminConfig


class VistoAdminConfig(AdminConfig):
    default_site = "visto.pages.site.VistoAdminSite"
