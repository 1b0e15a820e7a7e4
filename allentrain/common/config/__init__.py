"""Turns a config into the objects that it describes."""
