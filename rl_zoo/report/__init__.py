"""Statistics, figures and tables made from run folders."""
