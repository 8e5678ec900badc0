"""Experiments whose results the manual reports."""
