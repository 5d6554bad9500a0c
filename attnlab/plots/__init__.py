"""Figures and pages. None uses pyplot, so no window opens and the user's own figures are left alone."""
