"""The right candidate for a query."""
