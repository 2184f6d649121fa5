from unfold.sites import UnfoldAdminSite


class VistoAdminSite(UnfoldAdminSite):
    pass
