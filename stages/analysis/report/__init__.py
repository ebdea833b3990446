"""Reports: each is one HTML page with inline SVG, no scripts and nothing to fetch."""

from stages.analysis.report.page import write_report
from stages.analysis.report.search import write_sweep_report

__all__ = ["write_report", "write_sweep_report"]
