"""The text of a formula becomes bases."""
