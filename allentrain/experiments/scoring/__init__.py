"""Scores an archive on data."""
