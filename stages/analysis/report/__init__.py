"""Reports: each is one HTML page with inline SVG, no scripts and nothing to fetch.

The modules here choose and arrange the figures; all markup is in `templates/`.
"""

from stages.analysis.report.run import write_report
from stages.analysis.report.search import write_sweep_report

__all__ = ["write_report", "write_sweep_report"]
