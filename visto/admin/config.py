from django.contrib.admin.apps import AdminConfig


class VistoAdminConfig(AdminConfig):
    default_site = "visto.admin.site.VistoAdminSite"
