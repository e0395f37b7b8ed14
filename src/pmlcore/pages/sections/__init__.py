"""The sections of a fit's report. Each file's `section` takes a `Subject`, and may give None."""
