"""Figures: a DataFrame in, a matplotlib Figure out. Imported only when one is drawn."""
