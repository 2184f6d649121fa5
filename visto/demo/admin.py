from django.contrib import admin

from visto.admin.base import ReadOnlyAdmin
from visto.demo.models import Notification, Payment, Record, Reservation


@admin.register(Reservation)
class ReservationAdmin(ReadOnlyAdmin):
    list_display = ["id", "route", "vehicle", "date", "amount", "created_at", "cancelled_at"]
    list_display_links = ["id", "route"]
    search_fields = ["route"]


@admin.register(Payment)
class PaymentAdmin(ReadOnlyAdmin):
    list_display = ["recipient", "amount", "currency", "created_at"]
    search_fields = ["recipient"]


@admin.register(Record)
class RecordAdmin(ReadOnlyAdmin):
    list_display = ["key", "content", "updated_at"]
    search_fields = ["key", "content"]


@admin.register(Notification)
class NotificationAdmin(ReadOnlyAdmin):
    list_display = ["recipient", "message", "created_at"]
    search_fields = ["recipient", "message"]
