"""The report: its folder, tables, charts and page."""
