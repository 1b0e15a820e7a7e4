"""Checksums, tar files and downloads."""
