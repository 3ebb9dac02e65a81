"""Cross-validated scores, and the ranking of models by them."""
