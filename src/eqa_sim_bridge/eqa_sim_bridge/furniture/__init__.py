"""Parametric low-polygon furniture."""
