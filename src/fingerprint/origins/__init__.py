"""Whether code is the project's or a library's: modules and distributions."""
