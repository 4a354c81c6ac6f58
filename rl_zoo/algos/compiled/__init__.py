"""SB3's algorithms on the compiled engine."""
