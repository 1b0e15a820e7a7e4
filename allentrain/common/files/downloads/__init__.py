"""Keeps local copies of URLs, and keeps them current."""

from allentrain.common.file_utils import one_version_of_each_url
from allentrain.common.files.downloads.cache import download

__all__ = ["download", "one_version_of_each_url"]
