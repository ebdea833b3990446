"""A run's report: one HTML page with inline SVG, no scripts and nothing to fetch."""

from stages.report.page import write_report

__all__ = ["write_report"]
