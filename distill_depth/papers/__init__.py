"""The theses' tables, and rerunning them."""
