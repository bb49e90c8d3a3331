"""Rules for code: functions, classes and modules, and the line between project and library."""
