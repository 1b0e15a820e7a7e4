"""This process: its settings, cores, log and optional libraries."""
