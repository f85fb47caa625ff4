"""Importing it loads the library, which is then reached through ctypes."""
