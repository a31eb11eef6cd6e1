"""Bags and phone scans, which are unpacked into ordinary data sets."""
