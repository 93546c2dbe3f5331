"""The morning report: one HTML file that works offline."""

from reeval_pipeline.reports.html.report import write_report

__all__ = ["write_report"]
