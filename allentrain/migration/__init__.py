"""Ports AllenNLP projects. All knowledge of AllenNLP's paths and old names is here."""

from allentrain.migration.finding import Finding
from allentrain.migration.project import Change, Migration, plan_migration

__all__ = ["Change", "Finding", "Migration", "plan_migration"]
