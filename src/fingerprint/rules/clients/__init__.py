"""Rules for clients of other machines: by endpoint and settings, never by connections or clocks."""
