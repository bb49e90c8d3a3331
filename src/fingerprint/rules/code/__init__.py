"""Rules for code: functions, classes and modules."""
