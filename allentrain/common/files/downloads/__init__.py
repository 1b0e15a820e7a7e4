"""Keeps local copies of URLs, and keeps them current."""

from allentrain.common.files.downloads.cache import download, one_version_of_each_url

__all__ = ["download", "one_version_of_each_url"]
