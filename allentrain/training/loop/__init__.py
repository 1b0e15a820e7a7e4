"""The one loop: where it stands, and how its processes decide together."""
